#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <string>

#include "sluice/base/metrics.hpp"

namespace sluice {

struct ServerMetrics {
  explicit ServerMetrics(Metrics& metrics)
      : connections(metrics.series({"sluice_connections_total", "total_connections", "Client connections accepted."})),
        active_connections(metrics.series({"sluice_connections_active", "active_connections",
                                           "Client connections that are open.", Metric::Kind::gauge})),
        reading_connections(metrics.series({"sluice_connections_reading", "",
                                            "Client connections with part of a request's head.", Metric::Kind::gauge})),
        writing_connections(metrics.series({"sluice_connections_writing", "",
                                            "Client connections with a request in progress.", Metric::Kind::gauge})) {
    for (std::size_t i = 0; i < requests.size(); ++i) {
      requests[i] =
          metrics.series({"sluice_requests_total", "total_requests", "Requests, by the class of their status."},
                         {{"class", std::to_string(i + 1) + "xx"}});
    }
    constexpr Metric reloads{"sluice_reloads_total", "reloads", "Reloads of the configuration, by result."};
    good_reloads = metrics.series(reloads, {{"result", "ok"}});
    failed_reloads = metrics.series(reloads, {{"result", "failed"}});
  }

  void count_request(int status) const { requests[std::clamp(status / 100, 1, 5) - 1]->add(); }

  std::shared_ptr<Counter> connections;
  std::shared_ptr<Counter> active_connections;
  std::shared_ptr<Counter> reading_connections;
  std::shared_ptr<Counter> writing_connections;
  std::array<std::shared_ptr<Counter>, 5> requests;
  std::shared_ptr<Counter> good_reloads;
  std::shared_ptr<Counter> failed_reloads;
};

}  // namespace sluice
