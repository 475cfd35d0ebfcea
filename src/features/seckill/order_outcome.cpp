#include "features/seckill/order_outcome.hpp"

namespace sluice::features::seckill {
namespace {

// Only a complete refusal from the backend proves that no order was placed.
bool may_have_ordered(const std::optional<BackendOutcome>& outcome, const std::set<int>& refusals) {
  return outcome && (outcome->broke_off || (outcome->status / 100 != 4 && !refusals.contains(outcome->status)));
}

}  // namespace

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
