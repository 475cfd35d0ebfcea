#include "features/shortlink/draft.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/shortlink/password.hpp"
#include "features/shortlink/routing_fields.hpp"
#include "features/shortlink/target_url.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

constexpr std::size_t longest_title = 1024;
constexpr std::size_t max_tags = 32;
constexpr std::size_t longest_tag = 128;
constexpr std::int64_t largest_visit_limit = 1'000'000'000'000;

}  // namespace

std::vector<std::string> read_tags(const Json& given) {
  const Json in_a_form = given.is_string() ? parse_json(given.get_ref<const std::string&>()) : Json{};
  const Json& list = in_a_form.is_array() && !in_a_form.empty() && in_a_form[0].is_string() ? in_a_form : given;
  if (list.is_object()) throw BadInput{"tags must be a list of texts"};
  std::vector<std::string> tags;
  for (const Json& item : list) {
    if (!item.is_string()) throw BadInput{"tags must be a list of texts"};
    std::string joined = item;
    std::ranges::replace(joined, '|', ',');
    for (std::string_view rest = joined; !rest.empty();) {
      const std::string_view tag = trim(take_until(rest, ','));
      if (tag.size() > longest_tag || !is_utf8(tag)) throw BadInput{"a tag must be UTF-8 of at most 128 bytes"};
      if (tag.find('\0') != std::string_view::npos) throw BadInput{"a tag holds a zero byte"};
      if (!tag.empty() && std::ranges::count(tags, tag) == 0) tags.emplace_back(tag);
      if (tags.size() > max_tags) throw BadInput{"a link may have at most 32 tags"};
    }
  }
  return tags;
}

void edit(Link& link, const Fields& fields, const Schemes& schemes) {
  if (link.url.empty() || fields.mentions("url")) link.url = read_target(fields, "url", schemes);
  if (fields.mentions("fallback_url"))
    link.fallback_url = fields.find("fallback_url") ? read_target(fields, "fallback_url", schemes) : "";
  if (fields.mentions("rules"))
    link.rules = fields.find("rules") ? read_rules(*fields.find("rules"), schemes) : std::vector<Rule>{};
  if (fields.mentions("variants"))
    link.variants = fields.find("variants") ? read_variants(*fields.find("variants"), schemes) : std::vector<Variant>{};
  if (fields.mentions("password")) throw BadInput{"password must stand beside urls, and applies to all of them"};
  if (fields.mentions("password_hash")) {
    link.password_hash = fields.text("password_hash", longest_title).value_or("");
    if (!link.password_hash.empty() && !is_password_hash(link.password_hash))
      throw BadInput{"password_hash must be one that Sluice has exported"};
  }
  if (fields.mentions("title")) link.title = fields.text("title", longest_title).value_or("");
  if (fields.mentions("tags"))
    link.tags = fields.find("tags") ? read_tags(*fields.find("tags")) : std::vector<std::string>{};
  if (fields.mentions("starts_at")) link.starts_at = fields.time("starts_at").value_or(0);
  if (fields.mentions("expires_at")) {
    const std::optional<std::int64_t> expiry = fields.time("expires_at");
    link.expires_at = expiry ? std::max<std::int64_t>(*expiry, 1) : 0;  // A stored 0 means "never".
  }
  if (fields.mentions("max_visits")) link.max_visits = fields.integer("max_visits", 1, largest_visit_limit).value_or(0);
  if (fields.mentions("forward_query")) link.forward_query = fields.flag("forward_query").value_or(true);
  if (fields.mentions("status")) {
    const std::string status = fields.text("status", longest_tag).value_or("302");
    if (status != "301" && status != "302" && status != "307" && status != "308")
      throw BadInput{"status must be 301, 302, 307 or 308"};
    link.status = std::stoi(status);
  }
  if (link.expires_at != 0 && link.expires_at <= link.starts_at) throw BadInput{"expires_at must be after starts_at"};
}

std::string read_code(const Fields& fields) {
  std::string code = fields.text("custom_code", longest_target).value_or("");
  if (code.find('/') != std::string::npos) throw BadInput{"a custom code cannot have a slash in it", "invalid_code"};
  if (!code.empty() && !is_code(code))
    throw BadInput{"a custom code has up to 64 letters, digits, dashes, underscores, dots and tildes", "invalid_code"};
  return code;
}

Draft read_draft(const Fields& fields, const LinkPolicy& policy) {
  Draft draft;
  edit(draft.link, fields, policy.schemes);
  draft.reuse = fields.flag("reuse").value_or(false);
  // A site that has no domains may use a field of this name for something of its own.
  if (!policy.domains.empty()) draft.domain = lower_case(fields.text("domain", longest_target).value_or(""));
  if (!draft.domain.empty() && !policy.has_domain(draft.domain))
    throw BadInput{"domain is not one of shortlink_domains", "unknown_domain"};
  if (const std::string code = read_code(fields); !code.empty()) draft.link.stored_name = link_name(code, draft.domain);
  return draft;
}

void require_future_expiry(const Link& link) {
  if (link.state(unix_time()) == Link::State::expired) throw BadInput{"expires_at is in the past"};
}

}  // namespace sluice::features::shortlink
