#include <unistd.h>

#include "features/lua/native.hpp"

namespace sluice::features::lua {
namespace {

int log_failure(lua_State* state) {
  current_run(state).log(Level::error, on_one_line(text_at(state, 1)));
  return 0;
}

int context_table(lua_State* state) {
  Run& run = current_run(state);
  if (run.phase == Phase::init) throw std::runtime_error{"no request found"};
  Context& context = run.context;
  const int redirects = context.exchange ? context.exchange->routing.internal_redirects : 0;
  const bool is_outdated = std::exchange(context.table_redirects, redirects) != redirects;
  if (lua_gettop(state) == 0 && context.table != LUA_NOREF && !is_outdated) {
    lua_rawgeti(state, LUA_REGISTRYINDEX, context.table);
    return 1;
  }
  luaL_unref(state, LUA_REGISTRYINDEX, std::exchange(context.table, LUA_NOREF));
  if (lua_gettop(state) == 0) lua_newtable(state);
  lua_pushvalue(state, 1);
  context.table = luaL_ref(state, LUA_REGISTRYINDEX);
  return 1;
}

int spawn_thread(lua_State* state) {
  Run& run = run_in(state, waiting_phases);
  run.spawn(state);
  return run.is_cut_short() ? suspend(state) : 0;
}

int park_thread(lua_State* state) {
  const Duration timeout = lua_isnoneornil(state, 1) ? forever : milliseconds_at(state, 1);
  return wait_on(state, run_in(state, waiting_phases), [timeout](Thread& thread) { return park(thread, timeout); });
}

int thread_id(lua_State* state) { return give(state, run_in(state, waiting_phases).vm().running()->id); }
int wake_thread(lua_State* state) { return give(state, Vm::of(state).wake(integer_at(state, 1))); }

int kill_thread(lua_State* state) {
  run_in(state, waiting_phases).kill(integer_at(state, 1));
  return 0;
}

int worker_id(lua_State* state) { return give(state, Vm::of(state).worker_number()); }

}  // namespace

void open_runs(lua_State* state) {
  offer(state, {{"log_failure", log_failure},
                {"context_table", context_table},
                {"phase", [](lua_State* s) { return give(s, name_of(current_run(s).phase)); }},
                {"thread_id", thread_id},
                {"spawn", spawn_thread},
                {"park", park_thread},
                {"wake", wake_thread},
                {"kill", kill_thread},
                {"worker_id", worker_id},
                // Scripts seed generators and name locks with it, so each worker needs its own.
                {"pid", [](lua_State* s) { return give(s, ::gettid()); }},
                {"is_exiting", [](lua_State* s) { return give(s, Vm::of(s).is_exiting()); }}});
  lua_pushlightuserdata(state, &waiting_mark);
  lua_setfield(state, -2, "waiting_mark");
  lua_pushlightuserdata(state, nullptr);
  lua_setfield(state, -2, "null");
}

}  // namespace sluice::features::lua
