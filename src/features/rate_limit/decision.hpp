#pragma once

#include <forward_list>
#include <span>

#include "features/rate_limit/charge.hpp"

namespace sluice::features::rate_limit {

// Charges all of a request's zones or none, and holds its concurrency slots until the request ends. The local zones are
// charged in one atomic step, and so are the zones in one Redis or one Cluster slot. If a later step refuses, the
// earlier steps are refunded. That can refuse another request needlessly, but never admits too many.
class Decision {
 public:
  enum class Outcome { passed, rejected, unavailable, pending };
  enum class Refusals { reported, unreported };

  Decision() = default;
  explicit Decision(Refusals refusals) : refusals_(refusals) {}

  ~Decision();

  // Returns true if the request was decided without waiting. Otherwise the caller must await ask_redis(). The charges
  // must last as long as the request. A decision that has passed may be extended by another call, whose list starts
  // with copies of the earlier charges.
  bool try_decide(std::span<Charge> charges, Exchange& exchange);
  Task<> ask_redis();

  // These refund one charge, or all of them, without waiting for Redis.
  static void refund_in_background(Charge& charge);
  void refund_in_background() const {
    for (Charge& charge : charges_) refund_in_background(charge);
  }

  Outcome outcome() const { return outcome_; }
  // How long a request that has passed the latest stage must wait for its turn.
  Duration delay() const;
  std::span<Charge> charges() const { return charges_; }
  // Returns the charge that refused, or else the one with the least remaining. Returns null if none has a result.
  const Charge* most_restrictive(bool with_shadows) const;

 private:
  bool refused() const;
  void take_locally(bool for_failed_redis);
  Task<> ask_shard_of(const Charge& first);
  static void refund_locally(Charge& charge);
  Task<> refund_all();
  void count() const;

  std::span<Charge> charges_;
  std::span<Charge> undecided_;  // This is the tail of `charges_` that the current stage decides.
  Outcome outcome_ = Outcome::passed;
  Refusals refusals_ = Refusals::reported;
  std::forward_list<Policy> whole_policies_;  // The checks that use a share for an outage point to these.
};

// Sleeps, unless the client leaves first.
Task<Verdict> wait_for_turn(Duration delay, Exchange& exchange);

// All decisions of one request. An internal redirect adds a decision if it leads to zones that are not yet charged.
class Decisions {
 public:
  // Returns the request's latest decision, or null.
  static const Decision* of(const Exchange& exchange);

  // Returns the latest decision if this route made it, and otherwise starts a new decision.
  Decision& for_route(const Route* route);
  // Returns the charges that earlier stages of this route made.
  std::span<const Charge> charges_of(const Route* route) const;
  // Returns the zone's latest charge, or null.
  Charge* find(const Zone& zone);

 private:
  Decision first_;
  const Route* latest_route_ = nullptr;
  std::forward_list<Decision> later_;
};

}  // namespace sluice::features::rate_limit
