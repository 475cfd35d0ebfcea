#pragma once

#include "pipeline/driver.hpp"
#include "sluice/pipeline/server_metrics.hpp"

namespace sluice {

// Counts a client's request and runs its log phase. One that was never answered is logged as left by its client.
inline void log_request(Exchange& exchange, const ServerMetrics& metrics) {
  if (exchange.response.status == 0) {
    if (!exchange.error) exchange.error = errors::client_left;
    exchange.response.status = exchange.error->status;
  }
  metrics.count_request(exchange.response.status);
  run_log_phase(exchange);
}

}  // namespace sluice
