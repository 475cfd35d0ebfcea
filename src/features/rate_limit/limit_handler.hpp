#pragma once

#include <optional>
#include <vector>

#include "features/rate_limit/decision.hpp"
#include "sluice/pipeline/fixed_reply.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice::features::rate_limit {

// The zones of a location's `rate_limit` that are decided in one stage of the access phase.
class LimitHandler final : public Handler {
 public:
  LimitHandler(std::vector<const Ledger*> ledgers, std::optional<FixedReply> refusal, bool script_follows)
      : ledgers_(std::move(ledgers)), refusal_(std::move(refusal)), script_follows_(script_follows) {}

  Step run(Exchange& exchange) const override;

 private:
  Step decide(Exchange& exchange) const;
  Task<Verdict> decide_after_migrations(Exchange& exchange) const;
  Task<Verdict> wait_for_redis(Decision& decision, Exchange& exchange) const;
  Verdict conclude(const Decision& decision, Exchange& exchange) const;

  std::vector<const Ledger*> ledgers_;
  std::optional<FixedReply> refusal_;
  bool script_follows_;  // so a zone whose key it is to fill is decided afterwards
};

// One zone, for another feature. Its decisions stand apart from those of `rate_limit`, so they excuse it from none.
class ZoneLimiter final : public Limiter {
 public:
  explicit ZoneLimiter(const Ledger& ledger) : ledger_(ledger) {}

  Task<LimitAnswer> take(Exchange& exchange, std::optional<std::string_view> key,
                         std::optional<std::int64_t> cost) const override;

 private:
  const Ledger& ledger_;
};

}  // namespace sluice::features::rate_limit
