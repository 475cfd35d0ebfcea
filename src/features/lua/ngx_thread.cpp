#include "features/lua/binding.hpp"

// The bindings behind ngx.thread, ngx.sleep and ngx.semaphore.
namespace sluice::features::lua {
namespace {

int log_failure(lua_State* state) {
  current_run(state).log(Level::error, on_one_line(text_at(state, 1)));
  return 0;
}

int spawn_thread(lua_State* state) {
  ScriptRun& run = require_phase(state, yieldable_phases);
  run.spawn(state);
  return run.is_terminated() ? yield_to_loop(state) : 0;
}

int sleep(lua_State* state) {
  const Duration timeout = lua_isnoneornil(state, 1) ? forever : milliseconds_at(state, 1);
  return await_task(state, require_phase(state, yieldable_phases),
                    [timeout](LightThread& thread) { return sleep_thread(thread, timeout); });
}

int thread_id(lua_State* state) { return push_all(state, require_phase(state, yieldable_phases).vm().running()->id); }
int wake_thread(lua_State* state) { return push_all(state, Vm::of(state).wake(integer_at(state, 1))); }

int kill_thread(lua_State* state) {
  require_phase(state, yieldable_phases).kill(integer_at(state, 1));
  return 0;
}

}  // namespace

void open_threads(lua_State* state) {
  register_functions(state, {{"log_failure", log_failure},
                             {"thread_id", thread_id},
                             {"spawn", spawn_thread},
                             {"sleep", sleep},
                             {"wake", wake_thread},
                             {"kill", kill_thread}});
  lua_pushlightuserdata(state, &wait_sentinel);
  lua_setfield(state, -2, "wait_sentinel");
}

}  // namespace sluice::features::lua
