#pragma once

#include <map>
#include <optional>

#include "features/shortlink/draft.hpp"
#include "features/shortlink/geoip.hpp"
#include "features/shortlink/link_events.hpp"
#include "features/shortlink/link_service.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::shortlink {

// A location that has `shortlink_redirect`.
struct RedirectLocation {
  Template code;
  std::string redis;
  Router router;
  std::string path;  // The path comes before the code, and is inferred from the location's pattern.
};

using RedirectLocations = std::map<const Directive*, RedirectLocation>;  // The key is the location block.

std::string path_before_code(const Directive& location);

struct LinkSettings : LinkPolicy {
  enum class Addresses { keep, mask, drop };

  explicit LinkSettings(RouteBuilder& route);

  Duration keep_expired;
  std::int64_t lifetime = 0;  // The lifetime is in seconds, and 0 means that links do not expire.
  bool scrambles = true;
  Addresses addresses = Addresses::keep;
  std::optional<PerWorker<LinkEvents>> events;
  std::string origin;  // If the origin is empty, the request's own is used.
  std::string host;
  std::string path;
};

// A location that has a shortlink_ directive, with its settings and its Redis.
class LinkLocation {
 public:
  LinkLocation(RouteBuilder& route, LinkSettings given, const RedirectLocations& redirects);
  // Chooses the redirect location that serves this location's links. Call this after every location is compiled.
  void choose_redirect();

  LinkService& service(const Exchange& exchange) const { return exchange.local(service_); }
  const std::string& redis_name() const { return redis_name_; }
  const Directive& block() const { return block_; }

  std::string short_url(std::string_view name, const Exchange& exchange) const;
  // The name that a code has on the request's own host.
  std::string name_here(std::string_view code, const Exchange& exchange) const;
  // Returns true if the name's short URL would reach a redirect location that extracts the same code. The result is
  // also true if no redirect location is configured.
  Task<bool> is_routable(std::string name, Exchange& exchange) const;

  LinkSettings settings;

 private:
  const Directive& block_;
  const RedirectLocations& redirects_;
  const RedirectLocation* redirect_ = nullptr;
  std::string redis_name_;
  PerWorker<LinkService> service_;
};

}  // namespace sluice::features::shortlink
