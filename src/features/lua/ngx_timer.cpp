#include "features/lua/binding.hpp"
#include "features/lua/timers.hpp"

// The bindings of ngx.timer.
namespace sluice::features::lua {
namespace {

constexpr Phases timer_phases = yieldable_phases | Phases{Phase::init_worker,   Phase::set,         Phase::balancer,
                                                          Phase::header_filter, Phase::body_filter, Phase::log};

int add_timer(lua_State* state) {
  const ScriptRun& run = require_phase(state, timer_phases);
  const Duration delay = milliseconds_at(state, 1);
  const bool repeats = lua_toboolean(state, 2) != 0;
  Timers& timers = run.vm().timers();
  if (timers.is_exiting() && delay.count() > 0) return push_all(state, nil, "process exiting");
  if (timers.pending_count() >= run.vm().config().max_pending_timers) {
    return push_all(state, nil, "too many pending timers");
  }
  timers.add(run, luaL_ref(state, LUA_REGISTRYINDEX), delay, repeats);
  return push_all(state, 1);
}

int count_timers(lua_State* state) {
  const Timers& timers = require_phase(state, timer_phases).vm().timers();
  return push_all(state, timers.pending_count(), timers.running_count());
}

}  // namespace

void open_timers(lua_State* state) {
  register_functions(state, {{"add_timer", add_timer}, {"count_timers", count_timers}});
}

}  // namespace sluice::features::lua
