#include "features/cache/rules.hpp"

#include <algorithm>

#include "sluice/http_date.hpp"
#include "sluice/unix_time.hpp"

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

}  // namespace

bool needs_origin(const Request& request) {
  const auto has = [&request](std::string_view name) { return request.headers.find(name).has_value(); };
  return request.has_body() || has("Range") || has("Upgrade") || has("If-Match") || has("If-Unmodified-Since") ||
         control(request.headers, "no-store");
}

std::optional<Terms> terms_for(int status, const Headers& fields, const Lifetimes& lifetimes) {
  const auto says = [&fields](std::string_view name) { return control(fields, name).has_value(); };
  if (says("private") || says("no-store") || says("no-cache") || fields.find("Set-Cookie")) return std::nullopt;
  if (starts_with_ignoring_case(fields.find("Content-Type").value_or(""), "text/event-stream")) return std::nullopt;

  Terms terms{.age = delta_seconds(fields.find("Age").value_or("")), .fresh = configured_lifetime(status, lifetimes)};
  if (const auto stated = stated_lifetime(fields)) terms.fresh = std::min<Duration>(terms.fresh, *stated - terms.age);
  const bool must_revalidate = says("must-revalidate") || says("s-maxage");
  terms.is_shareable = must_revalidate || says("public");
  if (!must_revalidate && !says("proxy-revalidate")) terms.stale = lifetimes.stale;
  bool varies_on_anything = false;
  for_each_item(fields, "Vary", [&](std::string_view name) {
    varies_on_anything |= name == "*";
    if (!name.empty()) terms.vary += lower_case(name) + ',';
  });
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
