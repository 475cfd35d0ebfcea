#include <stdexcept>

#include <fmt/core.h>

#include "features/lua/binding.hpp"
#include "sluice/pipeline/limit_zones.hpp"

namespace sluice::features::lua {
namespace {

// The bindings of `sluice.limit` and `sluice.settle`.

constexpr Phases limit_phases = yieldable_phases | Phases{Phase::log};

struct TimerExchange final : ClientStream {
  Task<bool> write(Piece /*piece*/) override { co_return false; }

  Exchange exchange{*this};
};

const Limiter& limiter_at(lua_State* state, const ScriptRun& run) {
  const std::string_view name = text_at(state, 1);
  if (!run.location.limiters || !run.location.limiters->contains(name))
    throw std::runtime_error{fmt::format(R"(there is no rate_limit_zone "{}")", name)};
  return *run.location.limiters->find(name)->second;
}

// A fraction is given as a cost that is not valid.
std::int64_t cost_at(lua_State* state, int index) {
  const std::int64_t cost = integer_at(state, index);
  return static_cast<double>(cost) == lua_tonumber(state, index) ? cost : -1;
}

int push_answer(lua_State* state, const LimitAnswer& answer) {
  using enum LimitAnswer::Outcome;
  if (answer.outcome == unavailable) return push_all(state, nil, "redis_unavailable");
  if (answer.outcome == missing_key) return push_all(state, nil, "missing_key");
  if (answer.outcome == bad_cost) return push_all(state, nil, "bad_cost");
  if (answer.outcome == bad_rate) return push_all(state, nil, "bad_rate");
  if (answer.outcome == needs_request) return push_all(state, nil, "needs_request");
  push(state, answer.outcome == passed);
  if (!answer.usage) return 1;
  return 1 + push_all(state, answer.usage->remaining, answer.usage->seconds_to_reset, answer.usage->limit);
}

Task<int> take_for_request(LightThread& thread, const Limiter& limiter, LimitRequest request) {
  const LimitAnswer answer = co_await limiter.take(*thread.run.context.exchange, request);
  co_return push_answer(thread.results, answer);
}

Task<> take_and_report(const Limiter& limiter, std::shared_ptr<Exchange> exchange, LimitRequest request,
                       Completion<LimitAnswer> done) {
  const LimitAnswer answer = co_await limiter.take(*exchange, request);
  done.complete(answer);
}

// A timer may outlive its configuration, so the worker runs the take, and keeps the configuration for that long.
Task<int> take_for_timer(LightThread& thread, const Limiter& limiter, LimitRequest request) {
  Pending<LimitAnswer> pending;
  const std::shared_ptr<Exchange>& exchange = thread.run.context.limit_exchange;
  exchange->worker->spawn(take_and_report(limiter, exchange, request, Completion<LimitAnswer>{pending}));
  const LimitAnswer answer = co_await pending;
  co_return push_answer(thread.results, answer);
}

// Returns null for a timer whose configuration has gone.
Exchange* exchange_of(ScriptRun& run) {
  RequestContext& context = run.context;
  if (context.exchange || !run.vm().worker()) return context.exchange;
  if (!context.limit_exchange) {
    const auto owner = std::make_shared<TimerExchange>();
    owner->exchange.worker = run.vm().worker();
    context.limit_exchange = {owner, &owner->exchange};
  }
  return context.limit_exchange.get();
}

int limit(lua_State* state) {
  ScriptRun& run = require_phase(state, limit_phases);
  Exchange* exchange = exchange_of(run);
  if (!exchange) return push_all(state, nil, "exiting");
  const Limiter& limiter = limiter_at(state, run);
  // The limiter's decision stays in memory until the request or the timer ends.
  run.context.charge(1024);
  const auto text_or_none = [&](int index) -> std::optional<std::string_view> {
    if (lua_isnoneornil(state, index)) return std::nullopt;
    run.context.charge(text_at(state, index).size());
    return exchange->arena.keep(text_at(state, index));
  };
  const LimitRequest request{
      text_or_none(2), lua_isnoneornil(state, 3) ? std::nullopt : std::optional{cost_at(state, 3)}, text_or_none(4)};
  if (run.phase == Phase::log) return push_answer(state, limiter.add(*exchange, request));
  return await_task(state, run, [&](LightThread& thread) {
    return run.context.exchange ? take_for_request(thread, limiter, request) : take_for_timer(thread, limiter, request);
  });
}

int settle(lua_State* state) {
  ScriptRun& run = current_run(state);
  Exchange* exchange = exchange_of(run);
  if (!exchange) return push_all(state, nil, "exiting");
  const std::int64_t cost = cost_at(state, 2);
  if (limiter_at(state, run).settle(*exchange, cost)) return push_all(state, true);
  return push_all(state, nil, cost < 0 ? "bad_cost" : "no_reservation");
}

}  // namespace

void open_sluice_limits(lua_State* state) { register_functions(state, {{"limit", limit}, {"settle", settle}}); }

}  // namespace sluice::features::lua
