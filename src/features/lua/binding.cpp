#include "features/lua/binding.hpp"

#include <cmath>

namespace sluice::features::lua {
namespace {

constexpr int max_array_depth = 100;

int call_native(lua_State* state) {
  try {
    if (Vm::of(state).is_overdue()) throw std::runtime_error{Watchdog::overdue_message};
    return lua_tocfunction(state, lua_upvalueindex(1))(state);
  } catch (const std::exception& error) {
    lua_pushstring(state, error.what());
  }
  // The error names the position in the user's script, so frames from api/ are skipped.
  int level = 1;
  for (lua_Debug frame; lua_getstack(state, level, &frame) != 0; ++level) {
    lua_getinfo(state, "S", &frame);
    if (!std::string_view{frame.source}.starts_with("=[")) break;
  }
  luaL_where(state, level);
  lua_insert(state, -2);
  lua_concat(state, 2);
  return lua_error(state);
}

void append_array(std::string& out, lua_State* state, int index, bool is_strict, int depth) {
  if (depth == max_array_depth) throw std::runtime_error{"tables are nested more than 100 deep"};
  // lua_next visits a plain array in order, so the second loop is rarely needed.
  int done = 0;
  double last = 0;
  for (lua_pushnil(state); lua_next(state, index) != 0; lua_pop(state, 1)) {
    const double key = lua_type(state, -2) == LUA_TNUMBER ? lua_tonumber(state, -2) : 0;
    if (key < 1 || key != std::floor(key)) throw std::invalid_argument{"non-array table found"};
    last = std::max(last, key);
    if (key != done + 1) continue;
    append_value(out, state, lua_gettop(state), is_strict, depth + 1);
    ++done;
  }
  for (int i = done + 1; i <= last; ++i) {
    lua_rawgeti(state, index, i);
    append_value(out, state, lua_gettop(state), is_strict, depth + 1);
    lua_pop(state, 1);
  }
}

}  // namespace

void register_functions(lua_State* state, std::initializer_list<luaL_Reg> functions) {
  for (const luaL_Reg& function : functions) {
    lua_pushcfunction(state, function.func);
    lua_pushcclosure(state, call_native, 1);
    lua_setfield(state, -2, function.name);
  }
}

void append_value(std::string& out, lua_State* state, int index, bool is_strict, int depth) {
  const int type = lua_type(state, index);
  if (type == LUA_TSTRING || type == LUA_TNUMBER) {
    out += text_at(state, index);
  } else if (type == LUA_TTABLE) {
    append_array(out, state, index, is_strict, depth);
  } else if (type > LUA_TTABLE || (is_strict && depth > 0)) {
    throw std::invalid_argument{fmt::format(
        fmt::runtime(depth > 0 ? "bad data type {} found"
                               : "string, number, boolean, nil, ngx.null, or array table expected, but got {}"),
        lua_typename(state, type))};
  } else if (type == LUA_TBOOLEAN) {
    out += lua_toboolean(state, index) != 0 ? "true" : "false";
  } else {
    out += type == LUA_TLIGHTUSERDATA ? "null" : "nil";
  }
  if (out.size() > max_buffered_bytes) throw std::runtime_error{"more than 64 MiB is waiting to be sent"};
}

int yield_to_loop(lua_State* state) {
  lua_pushlightuserdata(state, &wait_sentinel);
  return lua_yield(state, 1);
}

int yield_unless_done(lua_State* state, LightThread& thread, Task<int> task) {
  if (!task.running()) return thread.run.is_terminated() ? yield_to_loop(state) : task.result();
  if (lua_isyieldable(state) == 0) throw std::runtime_error{"attempt to yield across C-call boundary"};
  thread.wait = std::move(task);
  thread.results = thread.coroutine.state;
  return yield_to_loop(state);
}

ScriptRun& current_run(lua_State* state) {
  const LightThread* thread = Vm::of(state).running();
  if (!thread) throw std::runtime_error{"no request found"};
  return thread->run;
}

ScriptRun& require_phase(lua_State* state, Phases phases) {
  ScriptRun& run = current_run(state);
  if (phases.contains(run.phase)) return run;
  if (run.phase == Phase::init) throw std::runtime_error{"no request found"};
  if (run.phase == Phase::timer) throw std::runtime_error{"API disabled in the context of ngx.timer"};
  throw std::runtime_error{fmt::format("API disabled in the context of {}_by_lua*", name_of(run.phase))};
}

ScriptRun& require_request(lua_State* state) {
  ScriptRun& run = current_run(state);
  if (run.context.exchange) return run;
  throw std::runtime_error{run.phase == Phase::init ? "no request found" : "API disabled in the current context"};
}

}  // namespace sluice::features::lua
