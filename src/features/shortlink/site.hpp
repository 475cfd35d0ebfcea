#pragma once

#include <map>
#include <optional>

#include "features/shortlink/countries.hpp"
#include "features/shortlink/service.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::shortlink {

// A `shortlink_redirect`.
struct Entrance {
  Template code;
  std::string redis;
  Router router;
  std::string path;  // what its location has before the code, as far as the pattern shows
};

using Entrances = std::map<const Directive*, Entrance>;  // by location

std::string path_before_code(const Directive& location);

struct SiteSettings {
  explicit SiteSettings(RouteBuilder& route);

  Duration keep_expired;
  std::int64_t lifetime = 0;  // in seconds
  bool scrambles = true;
  std::string origin;  // empty for the request's own
  std::string host;
  std::string path;
};

// One location that has to do with links.
class Site {
 public:
  Site(RouteBuilder& route, SiteSettings given, const Entrances& entrances);
  // Once every location has been compiled.
  void find_entrance();

  Service& service(const Exchange& exchange) const { return exchange.local(service_); }
  const std::string& redis_name() const { return redis_name_; }
  const Directive& block() const { return block_; }

  // What a code follows in a short URL.
  std::string base_url(const Exchange& exchange) const;
  // Whether this code's short URL would reach a redirect, and be taken for this code. True where none is configured.
  Task<bool> routes(std::string code, Exchange& exchange) const;

  SiteSettings settings;

 private:
  const Directive& block_;
  const Entrances& entrances_;
  const Entrance* entrance_ = nullptr;
  std::string redis_name_;
  PerWorker<Service> service_;
};

}  // namespace sluice::features::shortlink
