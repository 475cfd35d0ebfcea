#pragma once

#include <optional>
#include <vector>

#include "features/rate_limit/decision.hpp"
#include "sluice/fixed_reply.hpp"

namespace sluice::features::rate_limit {

// A location's `rate_limit`.
class LimitHandler final : public Handler {
 public:
  LimitHandler(std::vector<const Ledger*> ledgers, std::optional<FixedReply> refusal)
      : ledgers_(std::move(ledgers)), refusal_(std::move(refusal)) {}

  Step run(Exchange& exchange) const override;

 private:
  Task<Verdict> wait_for_redis(Decision& decision, Exchange& exchange) const;
  Verdict conclude(const Decision& decision, Exchange& exchange) const;

  std::vector<const Ledger*> ledgers_;
  std::optional<FixedReply> refusal_;
};

}  // namespace sluice::features::rate_limit
