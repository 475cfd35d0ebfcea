#pragma once

#include <optional>
#include <set>

#include "features/seckill/sale_request.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/exchange_parts.hpp"

namespace sluice::features::seckill {

// What is known about an order request when its response header is about to be sent.
struct OrderResponse {
  int status = 0;
  // The outcome at the backend of the final location. It is absent if that location reached no backend.
  std::optional<BackendOutcome> backend;
  // The outcome before an error page or an internal redirect took over. An outcome from before seckill_check ran
  // is left out.
  std::optional<BackendOutcome> earlier_backend;
  bool entered_error_page = false;  // An error page took over after seckill_check ran.
  bool body_dropped = false;        // The final location did not get the request body.
};

// Whether the reply gives its outcome in grpc-status, which follows the body.
bool is_grpc_reply(const Response& response);
// The reply's status. For gRPC, it is the HTTP status that means the same for an order.
int order_status(const Response& response);

// Decides what happens to an order's token: Action::confirm if the order was placed, Action::release if it certainly
// was not, and otherwise Action::assume. `refusals` has the statuses besides 4xx which mean that no order was placed.
Action action_after_response(const OrderResponse& response, const std::set<int>& refusals);

// Makes the same decision for a request that ended without any response.
Action action_without_response(bool reached_backend, const std::optional<BackendOutcome>& earlier_backend,
                               const std::set<int>& refusals);

}  // namespace sluice::features::seckill
