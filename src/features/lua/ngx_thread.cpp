#include "features/lua/binding.hpp"
#include "sluice/pipeline/client_stream.hpp"

// The bindings behind ngx.thread, ngx.sleep, ngx.on_abort and ngx.semaphore.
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

Task<int> wait_until_client_leaves(LightThread& thread) {
  ScriptRun& run = thread.run;
  Pending<bool> left;
  run.has_abort_handler = run.awaits_abort = true;
  run.context.exchange->set_in_script(true);
  run.context.exchange->stream().notify_if_client_leaves(Completion<bool>{left});
  co_await left;
  // The handler may end the request, which must not happen inside the connection's own code.
  co_await sleep_for(run.vm().loop(), Duration{0});
  run.awaits_abort = false;
  co_return 0;
}

// Returns the reason why ngx.on_abort cannot be called, or nothing.
int abort_refusal(lua_State* state) {
  const ScriptRun& run = require_phase(state, output_phases);
  if (run.has_abort_handler) return push_all(state, "duplicate call");
  return run.location.checks_client_abort ? 0 : push_all(state, "lua_check_client_abort is off");
}

int wait_for_abort(lua_State* state) {
  return await_task(state, require_phase(state, output_phases), wait_until_client_leaves);
}

}  // namespace

void open_threads(lua_State* state) {
  register_functions(state, {{"log_failure", log_failure},
                             {"thread_id", thread_id},
                             {"spawn", spawn_thread},
                             {"sleep", sleep},
                             {"wake", wake_thread},
                             {"kill", kill_thread},
                             {"abort_refusal", abort_refusal},
                             {"wait_for_abort", wait_for_abort}});
  lua_pushlightuserdata(state, &wait_sentinel);
  lua_setfield(state, -2, "wait_sentinel");
}

}  // namespace sluice::features::lua
