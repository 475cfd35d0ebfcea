#include "features/lua/run.hpp"

#include <unistd.h>

#include <cmath>

#include "features/lua/native.hpp"
#include "features/lua/socket.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_threads = 4096;
constexpr int deepest_spawn = 100;
constexpr int deepest_array = 100;

// Its address is what a coroutine yields when its thread waits.
char waiting_mark = 0;

Task<int> park(Thread& thread, Duration timeout) {
  co_await thread.run.vm().park(thread.id, timeout);
  co_return 0;
}

// The log keeps one line for each message.
std::string on_one_line(std::string_view traceback) {
  std::string line;
  while (!traceback.empty()) {
    if (!line.empty()) line += line.ends_with(':') ? " " : "; ";
    line += trim(take_until(traceback, '\n'));
  }
  return line;
}

int call_native(lua_State* state) {
  try {
    if (Vm::of(state).is_overdue()) throw std::runtime_error{Overseer::overdue_message};
    return lua_tocfunction(state, lua_upvalueindex(1))(state);
  } catch (const std::exception& error) {
    lua_pushstring(state, error.what());
  }
  // The place to name is the script's, not that of a function in api/.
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
  if (depth == deepest_array) throw std::runtime_error{"tables are nested more than 100 deep"};
  // Lua goes through a plain array in order, so one pass nearly always does.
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
  if (const Thread* thread = Vm::of(state).running()) {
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

int log_failure(lua_State* state) {
  current_run(state).log(Level::error, on_one_line(text_at(state, 1)));
  return 0;
}

int context_table(lua_State* state) {
  Run& run = current_run(state);
  if (run.phase == Phase::init) throw std::runtime_error{"no request found"};
  Context& context = run.context;
  const int redirects = context.exchange ? context.exchange->detours.redirects : 0;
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

Context::~Context() {
  if (!vm) return;
  while (!sockets.empty()) sockets.back()->close();
  luaL_unref(vm->state(), LUA_REGISTRYINDEX, table);
  if (own_vm) Vm::retire(std::move(own_vm));
}

void Context::spend(std::size_t bytes) {
  spent_bytes += bytes;
  if (spent_bytes > largest_text) throw std::runtime_error{"the scripts have added more than 64 MiB to this request"};
}

std::string_view Context::keep(std::string_view text) {
  spend(text.size() + sizeof(Field));
  return exchange->arena.keep(text);
}

Thread::Thread(Run& its_run, bool is_its_first) : run(its_run), id(run.vm().new_thread_id()), is_first(is_its_first) {
  const Vm::Leniency leniency{run.vm()};
  coroutine = run.vm().take_coroutine();
}

// A script holds the coroutines that it spawned, so those are never used again.
Thread::~Thread() {
  wait = {};
  run.vm().release(coroutine, is_first && run.ending != Run::Ending::failed);
}

// Whichever thread's wait ends first resumes the run. That task has then ended, so it is safe to destroy.
struct Run::AnyWait {
  void tell(std::coroutine_handle<> waiter) const {
    if (run.first_.wait.running()) run.first_.wait.operator co_await().await_suspend(waiter);
    for (const Thread& thread : run.spawned_) {
      if (thread.wait.running()) thread.wait.operator co_await().await_suspend(waiter);
    }
  }
  bool await_ready() const {
    const auto is_ready = [](const Thread& thread) { return thread.wait && !thread.wait.running(); };
    return is_ready(run.first_) || std::ranges::any_of(run.spawned_, is_ready);
  }
  void await_suspend(std::coroutine_handle<> waiter) const { tell(waiter); }
  void await_resume() const { tell(std::noop_coroutine()); }

  Run& run;
};

Task<> Run::finish() {
  const AnyWait any_wait{*this};
  while (!is_over()) {
    co_await any_wait;
    resume_if_ready(first_);
    for (Thread& thread : spawned_) resume_if_ready(thread);
    spawned_.remove_if([](const Thread& thread) { return !thread.is_alive; });
  }
  // What the script abandoned must not go on while its reply is being sent.
  first_.wait = {};
  spawned_.clear();
}

void Run::resume_if_ready(Thread& thread) {
  if (is_cut_short_ || !thread.wait || thread.wait.running()) return;
  resume(thread, std::exchange(thread.wait, {}).result());
}

void Run::resume(Thread& thread, int argument_count) {
  lua_State* state = thread.coroutine.state;
  const int status = vm().resume(thread, argument_count);
  const Vm::Leniency leniency{vm()};
  if (status == LUA_YIELD) {
    const bool waits = lua_touserdata(state, 1) == &waiting_mark;
    lua_settop(state, 0);
    if (waits) return;
    thread.wait = {};
    if (may_wait()) {
      thread.wait = park(thread, Duration{0});
      return;
    }
    lua_pushstring(state, "attempt to yield in a phase that cannot wait");
  }
  thread.wait = {};
  thread.is_alive = false;
  if (!thread.is_first) --live_threads_;
  if (status != 0) fail(thread, status);
}

void Run::fail(Thread& thread, int status) {
  lua_State* state = thread.coroutine.state;
  std::string cause = status == LUA_ERRMEM ? "Lua has used all of lua_max_memory: " : "runtime error: ";
  cause += lua_isstring(state, -1) != 0 ? lua_tostring(state, -1) : "unknown reason";
  luaL_traceback(vm().state(), state, cause.c_str(), 0);
  failure_ = fmt::format("{} failed: {}", place_, on_one_line(lua_tostring(vm().state(), -1)));
  lua_pop(vm().state(), 1);
  if (phase != Phase::init) log(Level::error, *failure_);
  cut_short(Ending::failed);
}

void Run::spawn(lua_State* from) {
  if (live_threads_ == most_threads) throw std::runtime_error{"a script may have at most 4096 light threads"};
  if (nested_spawns_ == deepest_spawn) throw std::runtime_error{"light threads are nested more than 100 deep"};
  const auto thread = spawned_.emplace(spawned_.end(), *this, false);
  ++live_threads_;
  lua_xmove(from, thread->coroutine.state, 1);
  ++nested_spawns_;
  resume(*thread, 0);
  --nested_spawns_;
  if (!thread->is_alive) spawned_.erase(thread);
}

void Run::kill(std::uint64_t thread_id) {
  const auto thread = std::ranges::find(spawned_, thread_id, &Thread::id);
  if (thread == spawned_.end() || !std::exchange(thread->is_alive, false)) return;
  thread->wait = {};
  --live_threads_;
}

bool Run::may_wait() const { return waiting_phases.contain(phase); }

void Run::log(Level level, std::string_view message) const {
  if (context.exchange) return context.exchange->log(level, message);
  log_message(level, fmt::format("{}, context: {}", message, phase == Phase::timer ? "ngx.timer" : name_of(phase)));
}

void offer(lua_State* state, std::initializer_list<luaL_Reg> functions) {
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
  if (out.size() > largest_text) throw std::runtime_error{"more than 64 MiB is waiting to be sent"};
}

Run& current_run(lua_State* state) {
  const Thread* thread = Vm::of(state).running();
  if (!thread) throw std::runtime_error{"no request found"};
  return thread->run;
}

Run& run_in(lua_State* state, Phases phases) {
  Run& run = current_run(state);
  if (phases.contain(run.phase)) return run;
  if (run.phase == Phase::init) throw std::runtime_error{"no request found"};
  if (run.phase == Phase::timer) throw std::runtime_error{"API disabled in the context of ngx.timer"};
  throw std::runtime_error{fmt::format("API disabled in the context of {}_by_lua*", name_of(run.phase))};
}

Run& request_run(lua_State* state) {
  Run& run = current_run(state);
  if (run.context.exchange) return run;
  throw std::runtime_error{run.phase == Phase::init ? "no request found" : "API disabled in the current context"};
}

int suspend(lua_State* state) {
  lua_pushlightuserdata(state, &waiting_mark);
  return lua_yield(state, 1);
}

int wait_for(lua_State* state, Thread& thread, Task<int> task) {
  if (!task.running()) return thread.run.is_cut_short() ? suspend(state) : task.result();
  if (lua_isyieldable(state) == 0) throw std::runtime_error{"attempt to yield across C-call boundary"};
  thread.wait = std::move(task);
  thread.results = thread.coroutine.state;
  return suspend(state);
}

void open_runs(lua_State* state) {
  offer(state, {{"log", log_at_level},
                {"print_to_log", [](lua_State* s) { return write_log(s, Level::notice, 1, "print"); }},
                {"log_failure", log_failure},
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
