#include "features/cache/cacheability.hpp"

#include <algorithm>

#include "features/cache/cache_control.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

using std::chrono::seconds;

// How long the origin says that its reply is fresh, counted from its arrival.
struct Freshness {
  seconds age;
  std::optional<seconds> left;
};

// A date that is only nearly right counts as past, so that no reply is kept on a guess.
std::time_t expiry_date(const Headers& fields, std::string_view text) {
  const std::time_t date = parse_http_date(text).value_or(0);
  const bool is_misspelt = text.find(',') == 3 && !equals_ignoring_case(text.substr(3), http_date(date).substr(3));
  const auto count =
      std::ranges::count_if(fields, [](const Field& field) { return equals_ignoring_case(field.name, "Expires"); });
  return is_misspelt || count > 1 ? 0 : date;
}

Freshness freshness_of(const Headers& fields, const CacheControl& control, bool reads_expires, std::time_t now) {
  std::string_view ages = fields.find("Age").value_or("");
  const seconds stated_age = delta_seconds(trim(take_until(ages, ',')));
  if (const std::optional<std::string_view> time = fields.find("X-Accel-Expires")) {
    return {stated_age, time->starts_with('@')
                            ? seconds{parse_integer<std::uint32_t>(time->substr(1)).value_or(0) - now}
                            : delta_seconds(*time)};
  }

  const std::time_t date = parse_http_date(fields.find("Date").value_or("")).value_or(now);
  std::optional<seconds> lifetime = control.time(control.has("s-maxage") ? "s-maxage" : "max-age");
  if (const auto expires = fields.find("Expires"); expires && reads_expires && !lifetime)
    lifetime = seconds{expiry_date(fields, *expires) - date};
  if (!lifetime) return {stated_age, std::nullopt};
  // Date has no fractions, so a reply that was made a moment ago may seem a second old.
  const seconds age = std::max(stated_age, seconds{now - date - 1});
  return {age, *lifetime - age};
}

Duration configured_lifetime(int status, const Lifetimes& lifetimes) {
  for (const auto& [listed, time] : lifetimes.by_status) {
    if (listed == status || listed == Lifetimes::any_status) return time;
  }
  return {};
}

// These answer one request's conditions, range or framing, and so no other request.
bool is_particular(int status) {
  constexpr int statuses[] = {206, 304, 408, 411, 412, 413, 416, 417, 431, 499};
  return status < 200 || std::ranges::count(statuses, status) > 0;
}

bool is_stream(const Headers& fields) {
  return equals_ignoring_case(fields.find("X-Accel-Buffering").value_or(""), "no") ||
         starts_with_ignoring_case(fields.find("Content-Type").value_or(""), "text/event-stream");
}

bool forbids_reuse(const CacheControl& control) { return control.has("no-store") || control.has("no-cache"); }

// The result is absent if no two requests can be known to match.
std::optional<std::string> vary_of(const Headers& fields) {
  std::string vary;
  bool varies_on_anything = false;
  for_each_item(fields, "Vary", [&](std::string_view name) {
    varies_on_anything |= name == "*";
    if (!name.empty()) vary += lower_case(name) + ',';
  });
  // Many backends compress without sending Vary, and a client that did not ask for compression could not read the
  // reply.
  if (fields.find("Content-Encoding") && vary.find("accept-encoding,") == std::string::npos) vary += "accept-encoding,";
  return varies_on_anything || vary.size() > longest_vary ? std::nullopt : std::optional{vary};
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

// These headers are plain lists, so their spaces, empty items and division into lines mean nothing.
bool is_plain_list(std::string_view name) {
  return name == "accept-encoding" || name == "accept-language" || name == "accept-charset";
}

}  // namespace

bool is_private(const Headers& fields) {
  const CacheControl control{fields};
  return control.has("private") || control.has("no-store");
}

bool needs_origin(const Headers& request, bool obeys_no_store) {
  return std::ranges::any_of(request, [&](const Field& field) {
    const auto is = [&field](std::string_view name) { return equals_ignoring_case(field.name, name); };
    return is("Upgrade") || is("If-Match") || is("If-Unmodified-Since") ||
           (obeys_no_store && is("Cache-Control") && CacheControl{request}.has("no-store")) ||
           (is("Connection") && hides_fields(field.value));
  });
}

std::optional<Cacheability> cacheability_of(int status, const Headers& fields, const Lifetimes& lifetimes,
                                            std::time_t now) {
  const CacheControl general{fields};
  const std::optional<CacheControl> targeted = CacheControl::for_gateways(fields);
  const CacheControl& control = targeted ? *targeted : general;
  if (is_particular(status) || is_stream(fields) || fields.find("Set-Cookie")) return std::nullopt;
  if (general.has("private") || control.has("private")) return std::nullopt;
  // A lifetime that is addressed to the gateway overrides a ban that is addressed to every cache.
  const bool has_own_lifetime = (targeted && (targeted->has("max-age") || targeted->has("s-maxage"))) ||
                                (lifetimes.origin_decides && fields.find("X-Accel-Expires"));
  if ((targeted && forbids_reuse(*targeted)) || (forbids_reuse(general) && !has_own_lifetime)) return std::nullopt;

  std::optional<std::string> vary = vary_of(fields);
  const auto [age, left] = freshness_of(fields, control, !targeted, now);
  Duration fresh = configured_lifetime(status, lifetimes);
  if (!vary || (fresh == Duration{0} && !(left && lifetimes.origin_decides))) return std::nullopt;
  if (left) fresh = std::min<Duration>(lifetimes.origin_decides ? forever : fresh, *left);

  // A reply may arrive expired, and then part of the time for which it may be served stale has gone too.
  const bool must_revalidate = control.has("must-revalidate") || control.has("proxy-revalidate");
  const auto allowed = [&](std::string_view name) {
    const Duration time = must_revalidate ? seconds{0} : control.time(name).value_or(seconds{0});
    return std::max(Duration{0}, time + std::min(fresh, Duration{0}));
  };
  Cacheability result{.age = age,
                      .fresh = std::max(fresh, Duration{0}),
                      .stale = allowed("stale-while-revalidate"),
                      .vary = std::move(*vary),
                      .stale_terms = {allowed("stale-if-error"), must_revalidate || control.has("s-maxage")}};
  if (result.fresh + result.stale == Duration{0}) return std::nullopt;
  if (!result.stale_terms.is_forbidden && fresh > Duration{0}) result.stale = std::max(result.stale, lifetimes.stale);
  if (control.has("must-revalidate")) result.sharing = Sharing::authorised;
  if (control.has("public") || control.has("s-maxage")) result.sharing = Sharing::everyone;
  return result;
}

std::string variant_of(const Headers& request, std::string_view vary) {
  std::string variant;
  while (!vary.empty()) {
    const std::string_view name = take_until(vary, ',');
    if (is_plain_list(name) && request.find(name)) {
      for_each_item(request, name, [&variant](std::string_view item) {
        if (!item.empty()) variant.append(item).push_back(',');
      });
      variant += "\r\n";
      continue;
    }
    for (const Field& field : request) {
      if (equals_ignoring_case(field.name, name)) variant.append(field.value).push_back('\r');
    }
    variant += '\n';
  }
  return variant;
}

}  // namespace sluice::features::cache
