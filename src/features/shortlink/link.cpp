#include "features/shortlink/link.hpp"

#include <algorithm>

#include <fmt/compile.h>
#include <nlohmann/json.hpp>

#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t time_digits = 18;

void append_text(std::string& out, std::string_view before, std::string_view text) {
  out.append(before) += '"';
  append_json_escaped(out, text);
  out += '"';
}

void append_unless_zero(std::string& out, std::string_view before, std::int64_t number) {
  if (number != 0) append_integer(out.append(before), number);
}

}  // namespace

std::optional<Link> Link::decode(std::string_view name, std::string_view stored) {
  try {
    const auto fields = nlohmann::json::parse(stored.substr(std::min(id_size, stored.size())));
    constexpr std::int64_t none = 0;
    return Link{std::string{name},
                std::string{stored.substr(0, id_size)},
                fields.at(fields.contains("password_hash") ? "guarded_url" : "url"),
                fields.value("created", none),
                fields.value("title", ""),
                fields.value("tags", std::vector<std::string>{}),
                fields.value("starts_at", none),
                fields.value("expires_at", none),
                fields.value("max_visits", none),
                fields.value("status", 302),
                fields.value("forward_query", true),
                fields.value("rules", std::vector<Rule>{}),
                fields.value("variants", std::vector<Variant>{}),
                fields.value("fallback_url", ""),
                fields.value("password_hash", ""),
                fields.value("aliases", std::vector<std::string>{}),
                fields.value("new_name", "")};
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

std::string Link::encode() const {
  std::string out;
  out.reserve(url.size() + title.size() + 96);
  // A release that knows no passwords must fail to read such a link, rather than give its target away.
  append_text(out.append(id), password_hash.empty() ? R"({"url":)" : R"({"guarded_url":)", url);
  if (has_conditions() || !aliases.empty()) {
    append_text(out, R"(,"format":2,"fallback_url":)", fallback_url);
    append_text(out, R"(,"new_name":)", new_name);
    out += fmt::format(R"(,"rules":{},"variants":{},"aliases":{})", json_text(rules), json_text(variants),
                       json_text(aliases));
  }
  if (!password_hash.empty()) append_text(out, R"(,"password_hash":)", password_hash);
  append_unless_zero(out, R"(,"created":)", created_microseconds);
  if (!title.empty()) append_text(out, R"(,"title":)", title);
  for (const std::string& tag : tags) append_text(out, &tag == tags.data() ? R"(,"tags":[)" : ",", tag);
  if (!tags.empty()) out += ']';
  append_unless_zero(out, R"(,"starts_at":)", starts_at);
  append_unless_zero(out, R"(,"expires_at":)", expires_at);
  append_unless_zero(out, R"(,"max_visits":)", max_visits);
  append_unless_zero(out, R"(,"status":)", status == 302 ? 0 : status);
  out += forward_query ? "}" : R"(,"forward_query":false})";
  return out;
}

std::string Link::version() const { return to_hex(sha256(encode())).substr(0, 16); }

Link::State Link::state(std::int64_t now) const {
  if (expires_at != 0 && now >= expires_at) return State::expired;
  return now < starts_at ? State::not_started : State::active;
}

std::string Link::index_entry() const {
  return fmt::format(FMT_COMPILE("{:018}{}"), created_microseconds, stored_name);
}

std::string Link::target_digest() const {
  if (max_visits != 0 || has_conditions()) return "";
  return sha256(
             fmt::format(FMT_COMPILE("{}{} {} {} {}"), domain_of(stored_name), status, forward_query, starts_at, url))
      .substr(0, 12);
}

std::string Link::target_entry() const {
  constexpr std::int64_t never = 999'999'999'999;
  if (max_visits != 0 || has_conditions()) return "";
  return fmt::format(FMT_COMPILE("{}{:012}{}"), target_digest(), expires_at == 0 ? never : expires_at, stored_name);
}

std::string_view name_in_index_entry(std::string_view entry) {
  return entry.substr(std::min(time_digits, entry.size()));
}

}  // namespace sluice::features::shortlink
