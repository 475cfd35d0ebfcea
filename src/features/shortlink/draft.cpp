#include "features/shortlink/draft.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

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

std::string read_target(const Fields& fields) {
  const Json* given = fields.find("url");
  const std::string_view text = given && given->is_string() ? trim(given->get_ref<const std::string&>()) : "";
  if (!given || (given->is_string() && text.empty())) throw BadInput{"url parameter is required", "url_required"};
  std::optional<std::string> target = text.size() > longest_target ? std::string{text} : normalise_target(text);
  if (!target) throw BadInput{"invalid url format", "invalid_url"};
  if (target->size() > longest_target) throw BadInput{"url is longer than 8192 bytes", "url_too_long"};
  return std::move(*target);
}

// Tags are given as a JSON list, or as text separated by commas or bars.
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

}  // namespace

void edit(Link& link, const Fields& fields) {
  if (link.url.empty() || fields.mentions("url")) link.url = read_target(fields);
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

Draft read_draft(const Fields& fields) {
  Draft draft;
  edit(draft.link, fields);
  draft.reuse = fields.flag("reuse").value_or(false);
  draft.link.code = fields.text("custom_code", longest_target).value_or("");
  if (!draft.link.code.empty() && !is_code(draft.link.code)) {
    throw BadInput{"a custom code has up to 64 letters, digits, dashes, underscores, dots and tildes", "invalid_code"};
  }
  return draft;
}

void require_future_expiry(const Link& link) {
  if (link.state(unix_time()) == Link::State::expired) throw BadInput{"expires_at is in the past"};
}

}  // namespace sluice::features::shortlink
