#include "features/lua/binding.hpp"

// The bindings of ngx.var and ngx.arg.
namespace sluice::features::lua {
namespace {

// A variable that is set to nil holds this value. Its address distinguishes it from every other empty string.
constexpr std::string_view unset = std::string_view{"unset"}.substr(5);

int get_variable(lua_State* state) {
  const ScriptRun& run = require_request(state);
  Exchange& exchange = *run.context.exchange;
  if (lua_type(state, 2) == LUA_TNUMBER) {
    const std::int64_t number = integer_at(state, 2);
    const bool is_captured = number >= 1 && number <= 9 && exchange.variables.captures[number].data();
    return is_captured ? push_all(state, exchange.variables.captures[number]) : push_all(state, nil);
  }
  if (lua_type(state, 2) != LUA_TSTRING) throw std::runtime_error{"bad variable name"};
  const std::string_view name = text_at(state, 2);
  const Variable* variable = run.vm().variable(name, *run.context.config);
  if (!variable) return push_all(state, nil);
  const Value value = variable->read(exchange);
  // As in nginx, a variable that `set` declares is empty until it is assigned.
  if (!value) return variable->write && name != "args" ? push_all(state, "") : push_all(state, nil);
  return value->data() == unset.data() ? push_all(state, nil) : push_all(state, *value);
}

int set_variable(lua_State* state) {
  const ScriptRun& run = require_request(state);
  assignable_variable(run, text_at(state, 1))
      .write(*run.context.exchange, lua_isnil(state, 2) ? unset : run.context.keep(text_at(state, 2)));
  return 0;
}

int set_argument(lua_State* state) {
  BodyChunk& chunk = *require_phase(state, {Phase::body_filter}).chunk;
  const std::int64_t number = integer_at(state, 2);
  if (number == 2) {
    chunk.is_last = lua_toboolean(state, 3) != 0;
  } else if (number == 1) {
    std::string text;
    if (!lua_isnil(state, 3)) append_value(text, state, 3, false);
    chunk.data = chunk.replacement = std::move(text);
  } else {
    throw std::runtime_error{fmt::format("bad index: {}", number)};
  }
  return 0;
}

int get_argument(lua_State* state) {
  const ScriptRun& run = require_phase(state, {Phase::set, Phase::body_filter});
  const std::int64_t number = integer_at(state, 2);
  if (run.chunk && number == 1) return push_all(state, run.chunk->data);
  if (run.chunk && number == 2) return push_all(state, run.chunk->is_last);
  if (number < 1 || number > std::ssize(run.arguments)) return push_all(state, nil);
  return push_all(state, run.arguments[number - 1].render(*run.context.exchange));
}

}  // namespace

const Variable& assignable_variable(const ScriptRun& run, std::string_view name) {
  const Variable* variable = run.vm().variable(name, *run.context.config);
  if (!variable) {
    throw std::runtime_error{fmt::format(R"(variable "{}" not found for writing; define it with "set ${} '';")",
                                         lower_case(name), lower_case(name))};
  }
  if (!variable->write) throw std::runtime_error{fmt::format("variable \"{}\" not changeable", lower_case(name))};
  return *variable;
}

void open_variables(lua_State* state) {
  register_functions(state, {{"get_variable", get_variable},
                             {"set_variable", set_variable},
                             {"get_argument", get_argument},
                             {"set_argument", set_argument}});
}

}  // namespace sluice::features::lua
