#pragma once

#include <forward_list>
#include <span>

#include "features/rate_limit/zone.hpp"

namespace sluice::features::rate_limit {

// One zone's part in a request's decision.
struct Charge {
  enum class Source { none, memory, redis, local };

  const Zone& zone() const { return ledger->zone; }
  bool is_slot() const { return claim.policy.algorithm == Algorithm::concurrency; }
  std::int64_t capacity() const { return claim.policy.capacity(claim.reading.quota); }
  std::int64_t remaining() const { return std::max<std::int64_t>(0, capacity() - claim.reading.used); }

  const Ledger* ledger;
  Subject subject;
  Claim claim;
  Source source = Source::none;  // of the reading
  bool redis_failed = false;
  SharedLimits* shared = nullptr;  // null for a local zone
};

// Charges all of a request's zones or none, and holds its concurrency slots until the request ends.
//
// The local zones are one atomic step, and so are those in one Redis, or in one slot of a Cluster. Between steps it
// takes and then refunds, which can refuse another request needlessly but never admits one too many.
class Decision {
 public:
  enum class Outcome { passed, rejected, unavailable };

  ~Decision();

  // Decides without waiting if it can; otherwise ask_redis() must follow. The charges last as long as the request.
  // After it has passed, it may be given more: a list that starts with copies of its own charges.
  bool decide_at_once(std::span<Charge> charges, Exchange& exchange);
  Task<> ask_redis();

  // Refunds one charge, and waits for nothing.
  static void take_back(Charge& charge);

  Outcome outcome() const { return outcome_; }
  std::span<Charge> charges() const { return charges_; }
  // The zone that refused, or else the one with the least left. Null if none has a reading.
  const Charge* tightest(bool with_shadows) const;

 private:
  bool refused() const;
  void take_locally(bool for_failed_redis);
  Task<> ask_shard_of(const Charge& first);
  static void refund_locally(Charge& charge);
  Task<> refund_all();
  void count() const;

  std::span<Charge> charges_;
  std::span<Charge> undecided_;  // the last of them
  Outcome outcome_ = Outcome::passed;
};

// A request's decisions. An internal redirect can lead to zones that it has not yet paid, which make another.
class Decisions {
 public:
  // The latest; null if there is none.
  static const Decision* of(const Exchange& exchange);

  // The latest if this route made it, and otherwise a new one.
  Decision& for_route(const Route* route);
  // Those of an earlier stage of this route.
  std::span<const Charge> charges_of(const Route* route) const;
  // The zone's latest charge; null if it has none.
  Charge* find(const Zone& zone);

 private:
  Decision first_;
  const Route* latest_route_ = nullptr;
  std::forward_list<Decision> later_;
};

}  // namespace sluice::features::rate_limit
