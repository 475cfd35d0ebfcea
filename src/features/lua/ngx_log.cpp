#include "features/lua/binding.hpp"

// The bindings of ngx.log and print.
namespace sluice::features::lua {
namespace {

std::string caller_of(lua_State* state) {
  lua_Debug caller;
  if (lua_getstack(state, 1, &caller) == 0 || lua_getinfo(state, "Snl", &caller) == 0) return "";
  const std::string_view source = caller.short_src;
  const bool is_named = *caller.namewhat != '\0' && *caller.what == 'L';
  return fmt::format("{}:{}: {}{}", source.substr(source.rfind('/') + 1), caller.currentline,
                     is_named ? caller.name : "", is_named ? "(): " : "");
}

int write_log(lua_State* state, Level level, int first, const char* function) {
  std::string message = "[lua] " + caller_of(state);
  for (int i = first; i <= lua_gettop(state); ++i) {
    if (lua_istable(state, i) && luaL_callmeta(state, i, "__tostring") != 0) lua_replace(state, i);
    const int type = lua_type(state, i);
    if (type > LUA_TSTRING) {
      throw std::runtime_error{fmt::format(
          "bad argument #{} to '{}' ({})", i - first + 1, function,
          type == LUA_TTABLE
              ? std::string{"expected table to have __tostring metamethod"}
              : fmt::format("string, number, boolean, or nil expected, got {}", lua_typename(state, type)))};
    }
    append_value(message, state, i, false);
  }
  if (const LightThread* thread = Vm::of(state).running()) {
    thread->run.log(level, message);
  } else {
    log_message(level, message);
  }
  return 0;
}

int log_at_level(lua_State* state) {
  const std::int64_t level = integer_at(state, 1);
  if (level < 0 || level > 8) return luaL_argerror(state, 1, fmt::format("bad log level: {}", level).c_str());
  return write_log(state, static_cast<Level>(8 - std::max<std::int64_t>(level, 1)), 2, "log");
}

}  // namespace

void open_logs(lua_State* state) {
  register_functions(state, {{"log", log_at_level},
                             {"print_to_log", [](lua_State* s) { return write_log(s, Level::notice, 1, "print"); }}});
}

}  // namespace sluice::features::lua
