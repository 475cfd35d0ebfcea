#include "features/rate_limit/nginx_limit_handler.hpp"

#include <algorithm>
#include <cmath>

#include "features/rate_limit/redis_wait.hpp"
#include "features/rate_limit/simulation.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {
namespace {

struct RequestLimits {
  struct OfKind {
    Decision decision;
    std::string_view status;
  };

  OfKind& operator[](LimitKind kind) { return kinds[static_cast<std::size_t>(kind)]; }

  void copy_to(Exchange& background) const {
    for (std::size_t i = 0; i < kinds.size(); ++i) background.state<RequestLimits>().kinds[i].status = kinds[i].status;
  }

  std::array<OfKind, 2> kinds;
};

// How far the key is over its rate, in requests, as nginx reports it.
double excess_of(const Charge& charge) {
  const CheckResult& result = charge.check.result;
  const double lacking = static_cast<double>(result.reset_ms) * static_cast<double>(result.quota) /
                         static_cast<double>(charge.check.policy.window_ms);
  return result.taken ? std::max(0.0, lacking - 1) : lacking;
}

}  // namespace

Step NginxLimitHandler::run(Exchange& exchange) const {
  RequestLimits::OfKind& state = exchange.state<RequestLimits>()[rules_.kind];
  if (!state.status.empty() || limit_status(rules_.kind, exchange)) return Verdict::next;
  auto* const charges = static_cast<Charge*>(exchange.arena.allocate(limits_.size() * sizeof(Charge), alignof(Charge)));
  std::size_t size = 0;
  for (const NginxLimit& limit : limits_) {
    const std::string_view key = limit.storage->zone.render_key(exchange);
    if (key.empty()) continue;
    name_keys(
        *new (charges + size++) Charge{limit.storage, {key}, {.policy = limit.policy, .shadow = rules_.is_dry_run}},
        exchange);
  }
  if (size == 0) return Verdict::next;
  state.status = "PASSED";
  if (state.decision.try_decide({charges, size}, exchange)) return conclude(state.decision, exchange);
  return wait_for_redis(state.decision, exchange,
                        [this, &state, &exchange] { return conclude(state.decision, exchange); });
}

Step NginxLimitHandler::predict(Exchange& exchange) const {
  Simulation* simulation = Simulation::of(exchange);
  if (!simulation) return Verdict::next;
  std::array<Simulation::Limit, most_zones_per_request> simulated{};
  for (std::size_t i = 0; i < limits_.size(); ++i)
    simulated[i] = {limits_[i].storage, &limits_[i].policy, rules_.is_dry_run};
  return simulation->decide({simulated.data(), limits_.size()}, exchange);
}

Step NginxLimitHandler::conclude(const Decision& decision, Exchange& exchange) const {
  if (decision.outcome() == Decision::Outcome::unavailable) {
    exchange.state<RequestLimits>()[rules_.kind].status = "REJECTED";
    exchange.response.headers.add("Retry-After", "1");
    return exchange.fail(errors::redis_unavailable);
  }
  const Charge* slowest = nullptr;
  Duration delay{0};
  for (const Charge& charge : decision.charges()) {
    if (charge.check.result.retry_after_ms > 0) return reject(charge, exchange);
    if (const Duration own = delay_for(charge); own > delay) {
      delay = own;
      slowest = &charge;
    }
  }
  if (!slowest) return Verdict::next;
  exchange.state<RequestLimits>()[rules_.kind].status = rules_.is_dry_run ? "DELAYED_DRY_RUN" : "DELAYED";
  const Level level =
      rules_.level == Level::info ? Level::info : static_cast<Level>(static_cast<int>(rules_.level) - 1);
  exchange.log(level, fmt::format(R"(delaying request{}, excess: {:.3f}, by zone "{}")",
                                  rules_.is_dry_run ? ", dry run" : "", excess_of(*slowest), slowest->zone().name));
  if (rules_.is_dry_run) return Verdict::next;
  return wait_for_turn(delay, exchange);
}

// The bucket is full again after `reset_ms`. A request waits until no more than the undelayed ones are ahead of it.
Duration NginxLimitHandler::delay_for(const Charge& charge) const {
  const CheckResult& result = charge.check.result;
  const std::optional<std::int64_t> undelayed =
      std::ranges::find(limits_, charge.storage, &NginxLimit::storage)->undelayed;
  if (!undelayed || !result.taken || result.quota == 0) return Duration{0};
  const double free_ms =
      std::ceil(static_cast<double>(*undelayed + 1) * static_cast<double>(charge.check.policy.window_ms) /
                static_cast<double>(result.quota));
  return Duration{result.reset_ms - static_cast<std::int64_t>(free_ms)};
}

// The log's words are nginx's, because tools that ban addresses look for them.
Verdict NginxLimitHandler::reject(const Charge& charge, Exchange& exchange) const {
  exchange.state<RequestLimits>()[rules_.kind].status = rules_.is_dry_run ? "REJECTED_DRY_RUN" : "REJECTED";
  if (exchange.logs(rules_.level)) {
    const std::string_view name = charge.zone().name;
    exchange.log(rules_.level, rules_.kind == LimitKind::requests
                                   ? fmt::format(R"(limiting requests{}, excess: {:.3f} by zone "{}")",
                                                 rules_.is_dry_run ? ", dry run" : "", excess_of(charge), name)
                                   : fmt::format(R"(limiting connections{} by zone "{}")",
                                                 rules_.is_dry_run ? ", dry run," : "", name));
  }
  if (rules_.is_dry_run) return Verdict::next;
  exchange.response.headers.add("Retry-After", exchange.arena.keep_integer(seconds_to_reset(charge)));
  const Verdict verdict = exchange.fail({rules_.status, "rate_limited", "Too Many Requests"});
  return rules_.status == 444 ? Verdict::drop : verdict;
}

Value limit_status(LimitKind kind, const Exchange& exchange) {
  RequestLimits* limits = exchange.outermost().find<RequestLimits>();
  return limits && !(*limits)[kind].status.empty() ? Value{(*limits)[kind].status} : std::nullopt;
}

void refund_nginx_limits(Exchange& exchange) {
  if (RequestLimits* limits = exchange.find<RequestLimits>())
    (*limits)[LimitKind::requests].decision.refund_in_background();
}

}  // namespace sluice::features::rate_limit
