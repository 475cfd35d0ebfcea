#include "features/seckill/order_outcome.hpp"

namespace sluice::features::seckill {
namespace {

// Only a complete refusal from the backend proves that no order was placed.
bool may_have_ordered(const std::optional<BackendOutcome>& outcome, const std::set<int>& refusals) {
  return outcome && (outcome->broke_off || (outcome->status / 100 != 4 && !refusals.contains(outcome->status)));
}

}  // namespace

bool is_grpc_reply(const Response& response) {
  return response.status == 200 &&
         starts_with_ignoring_case(response.headers.find("Content-Type").value_or(""), "application/grpc");
}

int order_status(const Response& response) {
  if (!is_grpc_reply(response)) return response.status;
  // RESOURCE_EXHAUSTED is left out, because a server also gives it for a reply that is too large.
  static const std::set<std::string_view> refusals{"3", "5", "6", "7", "9", "10", "11", "12", "16"};
  const std::string_view code =
      response.trailers.find("grpc-status").value_or(response.headers.find("grpc-status").value_or(""));
  return code == "0" ? 200 : refusals.contains(code) ? 400 : 500;
}

Action action_after_response(const OrderResponse& response, const std::set<int>& refusals) {
  const std::optional<BackendOutcome>& earlier = response.earlier_backend;
  const bool follows_failure = response.entered_error_page || (earlier && earlier->status / 100 != 2);
  // After a failure, the status describes the order only if the whole request was passed to another backend.
  const bool describes_order = !follows_failure || (response.backend && !response.body_dropped);
  const bool is_success = response.status / 100 == 2 || (response.status == 303 && response.backend);
  if (describes_order && is_success && !refusals.contains(response.status)) return Action::confirm;

  const bool is_unknown =
      may_have_ordered(earlier, refusals) || (describes_order && may_have_ordered(response.backend, refusals));
  return is_unknown ? Action::assume : Action::release;
}

Action action_without_response(bool reached_backend, const std::optional<BackendOutcome>& earlier_backend,
                               const std::set<int>& refusals) {
  return reached_backend || may_have_ordered(earlier_backend, refusals) ? Action::assume : Action::release;
}

}  // namespace sluice::features::seckill
