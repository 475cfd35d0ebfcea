#include <unistd.h>

#include "features/lua/binding.hpp"

// The bindings of ngx.ctx, ngx.get_phase, ngx.null and ngx.worker.
namespace sluice::features::lua {
namespace {

// With a new table, this also returns what the TLS handshake left in its own ngx.ctx, if anything.
int context_table(lua_State* state) {
  ScriptRun& run = current_run(state);
  if (run.phase == Phase::init) throw std::runtime_error{"no request found"};
  RequestContext& context = run.context;
  const int redirects = context.exchange ? context.exchange->routing.internal_redirects : 0;
  const bool is_outdated = std::exchange(context.ctx_redirects, redirects) != redirects;
  if (lua_gettop(state) == 0 && context.ctx_ref != LUA_NOREF && !is_outdated) {
    lua_rawgeti(state, LUA_REGISTRYINDEX, context.ctx_ref);
    return 1;
  }
  luaL_unref(state, LUA_REGISTRYINDEX, std::exchange(context.ctx_ref, LUA_NOREF));
  if (lua_gettop(state) == 0) lua_newtable(state);
  lua_pushvalue(state, 1);
  context.ctx_ref = luaL_ref(state, LUA_REGISTRYINDEX);
  return 1 + push_all(state, context.exchange ? context.exchange->connection->script_context.get() : nullptr);
}

int worker_id(lua_State* state) { return push_all(state, Vm::of(state).worker_number()); }

int phase(lua_State* state) {
  const Phase current = current_run(state).phase;
  return push_all(state, current == Phase::ssl_certificate ? "ssl_cert" : name_of(current));
}

int worker_pids(lua_State* state) {
  lua_newtable(state);
  int count = 0;
  for (const int pid : Vm::of(state).config().worker_pids) {
    if (pid == 0) continue;
    push(state, pid);
    lua_rawseti(state, -2, ++count);
  }
  return 1;
}

}  // namespace

void open_core(lua_State* state) {
  register_functions(
      state, {{"context_table", context_table},
              {"phase", phase},
              {"worker_pids", worker_pids},
              {"same_as_first_run",
               [](lua_State* s) { return push_all(s, InitReplay::same_as_first_run(luaL_checknumber(s, 1))); }},
              {"worker_id", worker_id},
              // Scripts seed random generators and name locks with the pid, so each worker reports its thread id.
              {"pid", [](lua_State* s) { return push_all(s, ::gettid()); }},
              {"is_exiting", [](lua_State* s) { return push_all(s, Vm::of(s).is_exiting()); }}});
  lua_pushlightuserdata(state, nullptr);
  lua_setfield(state, -2, "null");
}

}  // namespace sluice::features::lua
