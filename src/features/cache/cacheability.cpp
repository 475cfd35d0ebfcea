#include "features/cache/cacheability.hpp"

#include <algorithm>

#include "sluice/base/unix_time.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

using std::chrono::seconds;

// The first value of a Cache-Control directive, which may be empty. A quoted list such as private="a, b" is split
// wrongly, but such a reply is never stored.
std::optional<std::string_view> cache_control(const Headers& fields, std::string_view name) {
  std::optional<std::string_view> value;
  for_each_item(fields, "Cache-Control", [&](std::string_view item) {
    if (!value && equals_ignoring_case(trim(take_until(item, '=')), name)) value = trim(item);
  });
  return value;
}

// A value that is not a number counts as 0. A value that overflows is capped, as RFC 9111 requires.
seconds delta_seconds(std::string_view text) {
  if (text.size() > 1 && text.starts_with('"') && text.ends_with('"')) text = text.substr(1, text.size() - 2);
  if (text.empty() || !std::ranges::all_of(text, is_digit)) return seconds{0};
  return seconds{parse_integer<std::int32_t>(text).value_or(std::numeric_limits<std::int32_t>::max())};
}

std::optional<seconds> stated_lifetime(const Headers& fields) {
  if (const std::optional<std::string_view> time = fields.find("X-Accel-Expires")) {
    return time->starts_with('@') ? seconds{parse_integer<std::uint32_t>(time->substr(1)).value_or(0) - unix_time()}
                                  : delta_seconds(*time);
  }
  for (const char* name : {"s-maxage", "max-age"}) {
    if (const auto value = cache_control(fields, name)) return delta_seconds(*value);
  }
  const std::optional<std::string_view> expires = fields.find("Expires");
  if (!expires) return std::nullopt;
  return seconds{parse_http_date(*expires).value_or(0) - unix_time()};
}

Duration configured_lifetime(int status, const Lifetimes& lifetimes) {
  constexpr int usual[] = {200, 203, 204, 300, 301, 308};
  if (status == 404 || status == 410) return lifetimes.negative_ttl;
  return std::ranges::count(usual, status) > 0 ? lifetimes.ttl : Duration{0};
}

// A header that Connection names is not forwarded, so the origin would answer a different request from the client's.
bool hides_fields(std::string_view connection) {
  constexpr std::string_view usual[] = {"keep-alive", "close", "te", "upgrade", "http2-settings", ""};
  while (!connection.empty()) {
    const std::string_view name = trim(take_until(connection, ','));
    if (std::ranges::none_of(usual, [name](std::string_view known) { return equals_ignoring_case(name, known); }))
      return true;
  }
  return false;
}

}  // namespace

bool is_private(const Headers& fields) { return cache_control(fields, "private") || cache_control(fields, "no-store"); }

bool needs_origin(const Request& request) {
  return request.has_body() || std::ranges::any_of(request.headers, [&request](const Field& field) {
           const auto is = [&field](std::string_view name) { return equals_ignoring_case(field.name, name); };
           return is("Range") || is("Upgrade") || is("If-Match") || is("If-Unmodified-Since") ||
                  (is("Cache-Control") && cache_control(request.headers, "no-store")) ||
                  (is("Connection") && hides_fields(field.value));
         });
}

std::optional<Cacheability> cacheability_of(int status, const Headers& fields, const Lifetimes& lifetimes) {
  const auto has_directive = [&fields](std::string_view name) { return cache_control(fields, name).has_value(); };
  if (is_private(fields) || has_directive("no-cache") || fields.find("Set-Cookie")) return std::nullopt;
  if (equals_ignoring_case(fields.find("X-Accel-Buffering").value_or(""), "no")) return std::nullopt;
  if (starts_with_ignoring_case(fields.find("Content-Type").value_or(""), "text/event-stream")) return std::nullopt;

  Cacheability cacheability{.age = delta_seconds(fields.find("Age").value_or("")),
                            .fresh = configured_lifetime(status, lifetimes)};
  if (const auto stated = stated_lifetime(fields))
    cacheability.fresh = std::min<Duration>(cacheability.fresh, *stated - cacheability.age);
  const bool must_revalidate = has_directive("must-revalidate") || has_directive("s-maxage");
  if (must_revalidate) cacheability.sharing = Sharing::authorised;
  if (has_directive("public") || has_directive("s-maxage")) cacheability.sharing = Sharing::everyone;
  if (!must_revalidate && !has_directive("proxy-revalidate")) cacheability.stale = lifetimes.stale;
  bool varies_on_anything = false;
  for_each_item(fields, "Vary", [&](std::string_view name) {
    varies_on_anything |= name == "*";
    if (!name.empty()) cacheability.vary += lower_case(name) + ',';
  });
  // Many backends compress without sending Vary, and a client that did not ask for compression could not read the
  // reply.
  if (fields.find("Content-Encoding") && cacheability.vary.find("accept-encoding,") == std::string::npos)
    cacheability.vary += "accept-encoding,";
  if (varies_on_anything || cacheability.fresh <= Duration{0}) return std::nullopt;
  return cacheability;
}

std::string variant_of(const Headers& request, std::string_view vary) {
  std::string variant;
  while (!vary.empty()) {
    const std::string_view name = take_until(vary, ',');
    for (const Field& field : request) {
      if (equals_ignoring_case(field.name, name)) variant.append(field.value).push_back('\r');
    }
    variant += '\n';
  }
  return variant;
}

}  // namespace sluice::features::cache
