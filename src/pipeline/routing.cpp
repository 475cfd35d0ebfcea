#include "pipeline/routing.hpp"

#include <algorithm>

#include "pipeline/virtual_hosts.hpp"

namespace sluice {
namespace {

const Route* for_method(const Route& location, const Request& request) {
  return location.limited && std::ranges::count(location.unlimited_methods, request.method) == 0
             ? location.limited.get()
             : &location;
}

Verdict enter_named_location(Exchange& exchange) {
  Routing& routing = exchange.routing;
  const Route* route = routing.server->locations.named(std::exchange(routing.named_location, {}));
  if (!route) {
    exchange.log(Level::error, "a variable named a location that does not exist");
    return exchange.fail(errors::internal);
  }
  routing.route = for_method(*route, exchange.request);
  routing.may_enter_internal_locations = true;
  return Verdict::next;
}

}  // namespace

Verdict choose_route(Exchange& exchange) {
  Routing& routing = exchange.routing;
  if (!routing.named_location.empty()) return enter_named_location(exchange);
  const Request& request = exchange.request;
  const Locations::Match match = routing.server->locations.find(request.uri, exchange);
  routing.route = match.route ? for_method(*match.route, request) : &routing.server->route;
  const RouteSettings& settings = routing.route->settings;
  if (settings.internal && !routing.may_enter_internal_locations) return exchange.fail(errors::not_found);
  if (request.has_body() && request.content_length.value_or(0) > settings.max_body_size) {
    return exchange.fail(errors::body_too_large);
  }
  return match.needs_trailing_slash ? exchange.redirect_to_folder() : Verdict::next;
}

}  // namespace sluice
