#pragma once

#include <optional>
#include <vector>

#include "features/rate_limit/decision.hpp"
#include "sluice/pipeline/fixed_reply.hpp"

namespace sluice::features::rate_limit {

// Enforces those zones of a location's `rate_limit` that belong to one stage of the access phase.
class LimitHandler final : public Handler {
 public:
  LimitHandler(std::vector<const ZoneStorage*> storages, std::optional<FixedReply> refusal, bool script_follows)
      : storages_(std::move(storages)), refusal_(std::move(refusal)), script_follows_(script_follows) {}

  Step run(Exchange& exchange) const override;
  Step predict(Exchange& exchange) const override;

 private:
  Step decide(Exchange& exchange) const;
  Task<Verdict> decide_after_waiting(Exchange& exchange) const;
  Step conclude(const Decision& decision, Exchange& exchange) const;

  std::vector<const ZoneStorage*> storages_;
  std::optional<FixedReply> refusal_;
  // If a script runs later, zones whose key or cost needs that script are left to a later stage.
  bool script_follows_;
};

}  // namespace sluice::features::rate_limit
