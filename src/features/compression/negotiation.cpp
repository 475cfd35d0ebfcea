#include "features/compression/negotiation.hpp"

#include <algorithm>

#include "features/compression/accept_encoding.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/http/date.hpp"
#include "sluice/http/user_agent.hpp"

namespace sluice::features::compression {
namespace {

bool has_cache_directive(const Headers& fields, std::string_view name) {
  bool is_found = false;
  for_each_item(fields, "Cache-Control",
                [&](std::string_view item) { is_found |= equals_ignoring_case(trim(take_until(item, '=')), name); });
  return is_found;
}

// The order of the tests is nginx's: Expires decides if it is there, and then Cache-Control.
bool is_allowed_through_proxy(const GzipRules& rules, const Request& request, const Headers& reply) {
  const auto has = [&rules](std::string_view word) { return std::ranges::count(rules.proxied, word) > 0; };
  if (rules.proxied.empty() || has("off")) return false;
  if (has("any") || (has("auth") && request.headers.find("Authorization"))) return true;
  if (const auto expires = reply.find("Expires")) {
    const std::optional<std::time_t> time = parse_http_date(*expires);
    const std::optional<std::time_t> now = reply.find("Date") ? parse_http_date(*reply.find("Date")) : unix_time();
    return has("expired") && time && now && *time < *now;
  }
  if (reply.find("Cache-Control")) {
    const auto says = [&](std::string_view word) { return has(word) && has_cache_directive(reply, word); };
    return says("no-cache") || says("no-store") || says("private");
  }
  return !(has("no_last_modified") && reply.find("Last-Modified")) && !(has("no_etag") && reply.find("ETag"));
}

bool allows_gzip(const GzipRules& rules, const Request& request, const Headers& reply) {
  if (request.version < rules.least_http_version) return false;
  if (request.headers.find("Via") && !is_allowed_through_proxy(rules, request, reply)) return false;
  const std::optional<std::string_view> agent = request.headers.find("User-Agent");
  if (!agent) return true;
  return !(rules.disables_msie6 && is_msie6(*agent)) &&
         std::ranges::none_of(rules.disabled_agents, [&agent](const Regex& regex) { return regex.matches(*agent); });
}

bool covers(const CodingSettings& coding, std::string_view type, const Response& response) {
  const bool is_short =
      response.status != 206 && response.content_length && *response.content_length < coding.min_length;
  if (!coding.is_on || is_short) return false;
  return std::ranges::any_of(
      coding.types, [type](const std::string& listed) { return listed == "*" || equals_ignoring_case(listed, type); });
}

}  // namespace

int acceptance(const Coding& coding, const Settings& settings, const Request& request, const Response& response) {
  const int quality = quality_of(request.headers, coding.name);
  return quality > 0 && &coding == &gzip_coding && !allows_gzip(settings.gzip, request, response.headers) ? 0 : quality;
}

Choice choose_coding(const Settings& settings, const Request& request, const Response& response) {
  const Headers& fields = response.headers;
  const bool is_partial = response.status == 206;
  if (response.status != 200 && response.status != 403 && response.status != 404 && !is_partial) return {};
  if (!fields.find("Content-Encoding").value_or("").empty() || has_cache_directive(fields, "no-transform")) return {};
  const std::string_view type = media_type(fields);
  Choice choice;
  int best = 0;
  for (const CodingSettings& coding : settings.codings) {
    if (!covers(coding, type, response)) continue;
    choice.varies = true;
    const int quality = acceptance(*coding.coding, settings, request, response);
    if (quality <= best || is_partial) continue;
    best = quality;
    choice.coding = &coding;
  }
  return choice;
}

}  // namespace sluice::features::compression
