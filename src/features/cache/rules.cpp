#include "features/cache/rules.hpp"

#include <algorithm>

#include "sluice/base/unix_time.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

using std::chrono::seconds;

// The first value that it is given, which may be empty. A quoted list of names, as in private="a, b", falls apart here,
// but such a reply is not stored anyway.
std::optional<std::string_view> control(const Headers& fields, std::string_view name) {
  std::optional<std::string_view> value;
  for_each_item(fields, "Cache-Control", [&](std::string_view item) {
    if (!value && equals_ignoring_case(trim(take_until(item, '=')), name)) value = trim(item);
  });
  return value;
}

// Anything but digits is 0, and too many are the most that RFC 9111 asks for.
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
    if (const auto value = control(fields, name)) return delta_seconds(*value);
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

// A field that Connection names is not passed on, so the origin would answer another request than this one.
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

bool is_private(const Headers& fields) { return control(fields, "private") || control(fields, "no-store"); }

bool needs_origin(const Request& request) {
  return request.has_body() || std::ranges::any_of(request.headers, [&request](const Field& field) {
           const auto is = [&field](std::string_view name) { return equals_ignoring_case(field.name, name); };
           return is("Range") || is("Upgrade") || is("If-Match") || is("If-Unmodified-Since") ||
                  (is("Cache-Control") && control(request.headers, "no-store")) ||
                  (is("Connection") && hides_fields(field.value));
         });
}

std::optional<Terms> terms_for(int status, const Headers& fields, const Lifetimes& lifetimes) {
  const auto says = [&fields](std::string_view name) { return control(fields, name).has_value(); };
  if (is_private(fields) || says("no-cache") || fields.find("Set-Cookie")) return std::nullopt;
  if (equals_ignoring_case(fields.find("X-Accel-Buffering").value_or(""), "no")) return std::nullopt;
  if (starts_with_ignoring_case(fields.find("Content-Type").value_or(""), "text/event-stream")) return std::nullopt;

  Terms terms{.age = delta_seconds(fields.find("Age").value_or("")), .fresh = configured_lifetime(status, lifetimes)};
  if (const auto stated = stated_lifetime(fields)) terms.fresh = std::min<Duration>(terms.fresh, *stated - terms.age);
  const bool must_revalidate = says("must-revalidate") || says("s-maxage");
  if (must_revalidate) terms.sharing = Sharing::authorised;
  if (says("public") || says("s-maxage")) terms.sharing = Sharing::everyone;
  if (!must_revalidate && !says("proxy-revalidate")) terms.stale = lifetimes.stale;
  bool varies_on_anything = false;
  for_each_item(fields, "Vary", [&](std::string_view name) {
    varies_on_anything |= name == "*";
    if (!name.empty()) terms.vary += lower_case(name) + ',';
  });
  // Many backends compress without saying that the reply varies, and other clients could not read it.
  if (fields.find("Content-Encoding") && terms.vary.find("accept-encoding,") == std::string::npos)
    terms.vary += "accept-encoding,";
  if (varies_on_anything || terms.fresh <= Duration{0}) return std::nullopt;
  return terms;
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
