#include <cmath>

#include "features/lua/binding.hpp"
#include "sluice/pipeline/trace.hpp"
#include "sluice/redis/user_commands.hpp"

// The bindings behind `require "sluice"`: the gateway's Redis client.
namespace sluice::features::lua {
namespace {

constexpr std::size_t max_pipelined = 10'000;

using ScriptHandle = std::shared_ptr<const RedisScript>;

struct Command {
  RedisWords words;
  std::size_t key_at;
};

Redis& redis_of(const ScriptRun& run) {
  if (!run.location.redis) {
    throw std::runtime_error{R"(there is no Redis: add a redis block, or require "sluice" in a *_by_lua directive)"};
  }
  return run.vm().redis(*run.location.redis);
}

// Formats a number exactly, because Lua's own conversion keeps only 14 digits.
std::string exact_text(double number) {
  return number == std::floor(number) ? fmt::format("{:.0f}", number) : fmt::format("{}", number);
}

RedisWords words_at(lua_State* state, int index) {
  luaL_checktype(state, index, LUA_TTABLE);
  RedisWords words;
  for (int i = 1, count = static_cast<int>(lua_objlen(state, index)); i <= count; ++i) {
    lua_rawgeti(state, index, i);
    const bool is_number = lua_type(state, -1) == LUA_TNUMBER;
    if (!is_number && lua_type(state, -1) != LUA_TSTRING) {
      throw std::runtime_error{
          fmt::format("word {} for Redis is {}, not a string or a number", i, luaL_typename(state, -1))};
    }
    is_number ? words.add(exact_text(lua_tonumber(state, -1))) : words.add(text_at(state, -1));
    lua_pop(state, 1);
  }
  return words;
}

Command command_at(lua_State* state, int index) {
  RedisWords words = words_at(state, index);
  if (words.size() == 0) throw std::runtime_error{"a Redis command needs a name"};
  const UserCommand command = UserCommand::examine(words.size(), [&words](std::size_t at) { return words[at]; });
  if (!command.refusal_reason.empty())
    throw std::runtime_error{fmt::format(R"("{}" {})", words[0], command.refusal_reason)};
  return {std::move(words), command.key_at};
}

Task<RedisResult> send(Redis& redis, const Command& command) {
  return redis.call(command.words, command.key_at < command.words.size() ? command.words[command.key_at] : "");
}

// Pushes {false, text}, which is how resty.redis represents an error inside an array.
void push_error(lua_State* state, std::string_view text) {
  lua_createtable(state, 2, 0);
  push_all(state, text, false);
  lua_rawseti(state, -3, 1);
  lua_rawseti(state, -2, 2);
}

void push_value(lua_State* state, RedisValue value) {
  switch (value.type()) {
    case RedisValue::Type::nil: return lua_pushlightuserdata(state, nullptr);
    case RedisValue::Type::integer: return push(state, value.integer());
    case RedisValue::Type::error: return push_error(state, value.text());
    case RedisValue::Type::array: break;
    default: return push(state, value.text());
  }
  lua_checkstack(state, 4);
  lua_createtable(state, static_cast<int>(value.size()), 0);
  for (std::size_t i = 0; i < value.size(); ++i) {
    push_value(state, value[i]);
    lua_rawseti(state, -2, static_cast<int>(i + 1));
  }
}

int push_result(lua_State* state, const RedisResult& result) {
  if (result.outcome() != RedisResult::Outcome::replied) return push_all(state, nil, result.failure());
  if (!result.ok()) return push_all(state, false, result.failure());
  push_value(state, result.value());
  return 1;
}

Task<RedisResult> traced(const LightThread& thread, std::string_view name, Task<RedisResult> call) {
  const Exchange* exchange = thread.run.context.exchange;
  return exchange ? traced_redis(*exchange, name, std::move(call)) : std::move(call);
}

Task<int> run_command(LightThread& thread, Redis& redis, Command command) {
  const RedisResult result = co_await traced(thread, "command", send(redis, command));
  co_return push_result(thread.results, result);
}

Task<int> run_pipeline(LightThread& thread, Redis& redis, std::vector<Command> commands) {
  std::vector<Task<RedisResult>> calls;
  calls.reserve(commands.size());
  for (const Command& command : commands) calls.push_back(traced(thread, "command", send(redis, command)));
  std::vector<RedisResult> results;
  for (const Task<RedisResult>& call : calls) {
    RedisResult result = co_await call;
    if (result.outcome() != RedisResult::Outcome::replied) co_return push_result(thread.results, result);
    results.push_back(std::move(result));
  }
  lua_createtable(thread.results, static_cast<int>(results.size()), 0);
  int count = 0;
  for (const RedisResult& result : results) {
    push_value(thread.results, result.value());
    lua_rawseti(thread.results, -2, ++count);
  }
  co_return 1;
}

Task<int> run_script(LightThread& thread, Redis& redis, ScriptHandle script, RedisWords keys, RedisWords arguments) {
  const RedisResult result = co_await traced(thread, "EVALSHA", redis.run(*script, keys, arguments));
  co_return push_result(thread.results, result);
}

int call(lua_State* state) {
  ScriptRun& run = require_phase(state, yieldable_phases);
  Command command = command_at(state, 1);
  return await_task(state, run,
                    [&](LightThread& thread) { return run_command(thread, redis_of(run), std::move(command)); });
}

int pipeline(lua_State* state) {
  ScriptRun& run = require_phase(state, yieldable_phases);
  luaL_checktype(state, 1, LUA_TTABLE);
  if (lua_objlen(state, 1) > max_pipelined) throw std::runtime_error{"a pipeline may have at most 10000 commands"};
  std::vector<Command> commands;
  while (commands.size() < lua_objlen(state, 1)) {
    lua_rawgeti(state, 1, static_cast<int>(commands.size() + 1));
    commands.push_back(command_at(state, lua_gettop(state)));
    lua_pop(state, 1);
  }
  return await_task(state, run,
                    [&](LightThread& thread) { return run_pipeline(thread, redis_of(run), std::move(commands)); });
}

int make_script(lua_State* state) {
  push_object<ScriptHandle>(state, std::make_shared<const RedisScript>(std::string{text_at(state, 1)}));
  return 1;
}

int call_script(lua_State* state) {
  ScriptRun& run = require_phase(state, yieldable_phases);
  const ScriptHandle& script = object_at<ScriptHandle>(state, 1);
  RedisWords keys = words_at(state, 2);
  RedisWords arguments = words_at(state, 3);
  return await_task(state, run, [&](LightThread& thread) {
    return run_script(thread, redis_of(run), script, std::move(keys), std::move(arguments));
  });
}

}  // namespace

void open_sluice_module(lua_State* state) {
  register_functions(state, {{"redis_call", call},
                             {"redis_pipeline", pipeline},
                             {"redis_script", make_script},
                             {"redis_call_script", call_script}});
  open_sluice_limits(state);
  push(state, SLUICE_VERSION);
  lua_setfield(state, -2, "sluice_version");
}

}  // namespace sluice::features::lua
