#include "features/lua/binding.hpp"

// The bindings of ngx.log, print and ngx.errlog.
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

// nginx numbers its levels from 1 for `emerg` to 8 for `debug`.
int number_of(Level level) { return 8 - static_cast<int>(level); }

Level level_at(lua_State* state, int index) {
  const std::int64_t number = integer_at(state, index);
  if (number < 0 || number > 8) luaL_argerror(state, index, fmt::format("bad log level: {}", number).c_str());
  return static_cast<Level>(8 - std::max<std::int64_t>(number, 1));
}

int write_message(lua_State* state, Level level, std::string_view message) {
  const LightThread* thread = Vm::of(state).running();
  thread ? thread->run.log(level, message) : log_message(level, message);
  return 0;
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
  return write_message(state, level, message);
}

int least_logged_level(lua_State* state) {
  const Exchange* exchange = current_run(state).context.exchange;
  Level level = Level::debug;
  while (level < Level::emerg && !(exchange ? exchange->logs(level) : process_logs(level)))
    level = static_cast<Level>(static_cast<int>(level) + 1);
  return push_all(state, number_of(level));
}

CapturedLog& captured_log(lua_State* state) {
  const std::shared_ptr<CapturedLog>& captured = Vm::of(state).config().captured_log;
  if (!captured) throw std::runtime_error{R"(directive "lua_capture_error_log" is not set)"};
  return *captured;
}

int set_captured_level(lua_State* state) {
  captured_log(state).least_level = level_at(state, 1);
  return 0;
}

int take_captured_line(lua_State* state) {
  const std::optional<CapturedLog::Line> line = captured_log(state).take();
  return line ? push_all(state, number_of(line->level), static_cast<double>(line->unix_ms) / 1000, line->text) : 0;
}

}  // namespace

void open_logs(lua_State* state) {
  register_functions(
      state, {{"log", [](lua_State* s) { return write_log(s, level_at(s, 1), 2, "log"); }},
              {"raw_log", [](lua_State* s) { return write_message(s, level_at(s, 1), text_at(s, 2)); }},
              {"least_logged_level", least_logged_level},
              {"set_captured_level", set_captured_level},
              {"take_captured_line", take_captured_line},
              {"captures_log", [](lua_State* s) { return push_all(s, Vm::of(s).config().captured_log != nullptr); }},
              {"print_to_log", [](lua_State* s) { return write_log(s, Level::notice, 1, "print"); }}});
}

}  // namespace sluice::features::lua
