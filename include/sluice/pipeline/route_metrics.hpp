#pragma once

#include <string>

#include "sluice/base/metrics.hpp"
#include "sluice/config/directive.hpp"

namespace sluice {

inline constexpr Metric route_times{"sluice_request_duration_seconds", "",
                                    "Time from a request's first byte to its reply's last, by route."};
inline constexpr Metric route_errors{"sluice_request_errors_total", "",
                                     "Requests that were answered with a 5xx, by route."};

// Labels come only from the configuration, so clients cannot add series.
inline Labels route_labels(const Directive& block) {
  const Directive* server = block.enclosing("server");
  const Directive* name = server->find("server_name");
  if (!name) name = server->find("listen");
  std::string route;
  for (const Argument& word : block.args) route += (route.empty() ? "" : " ") + word.shown();
  return {{"server", name ? (*name)[0].shown() : ""}, {"route", route}};
}

}  // namespace sluice
