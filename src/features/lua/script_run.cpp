#include "features/lua/script_run.hpp"

#include "features/lua/binding.hpp"
#include "features/lua/cosocket.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t max_threads = 4096;
constexpr int max_spawn_depth = 100;

}  // namespace

std::string on_one_line(std::string_view traceback) {
  std::string line;
  while (!traceback.empty()) {
    if (!line.empty()) line += line.ends_with(':') ? " " : "; ";
    line += trim(take_until(traceback, '\n'));
  }
  return line;
}

Task<int> sleep_thread(LightThread& thread, Duration timeout) {
  co_await thread.run.vm().sleep_thread(thread.id, timeout);
  co_return 0;
}

LightThread::LightThread(ScriptRun& its_run, bool is_entry_thread)
    : run(its_run), id(run.vm().new_thread_id()), is_entry(is_entry_thread) {
  const Vm::MemoryLimitSuspension no_memory_limit{run.vm()};
  coroutine = run.vm().take_coroutine();
}

// A script may still refer to a coroutine that it spawned, so only entry coroutines are reused. One that was left
// suspended, as by ngx.exit, is not: its closures still point into its stack, and would see the next request's locals.
LightThread::~LightThread() {
  wait = {};
  run.vm().release(coroutine,
                   is_entry && lua_status(coroutine.state) == 0 && run.exit_reason != ScriptRun::ExitReason::failed);
}

// Awaits the first light thread whose wait ends. That wait's task has then ended, so it is safe to destroy.
struct ScriptRun::AnyWait {
  void set_waiter(std::coroutine_handle<> waiter) const {
    if (run.entry_thread_.wait.running()) run.entry_thread_.wait.resume_at_end(waiter);
    for (const LightThread& thread : run.spawned_) {
      if (thread.wait.running()) thread.wait.resume_at_end(waiter);
    }
  }
  bool await_ready() const {
    const auto is_ready = [](const LightThread& thread) { return thread.wait && !thread.wait.running(); };
    return is_ready(run.entry_thread_) || std::ranges::any_of(run.spawned_, is_ready);
  }
  void await_suspend(std::coroutine_handle<> waiter) const { set_waiter(waiter); }
  void await_resume() const { set_waiter(std::noop_coroutine()); }

  ScriptRun& run;
};

Task<> ScriptRun::finish() {
  const AnyWait any_wait{*this};
  while (!is_over()) {
    co_await any_wait;
    resume_if_ready(entry_thread_);
    for (LightThread& thread : spawned_) resume_if_ready(thread);
    spawned_.remove_if([](const LightThread& thread) { return !thread.is_alive; });
  }
  // Operations that the script abandoned must not continue while its reply is being sent.
  entry_thread_.wait = {};
  spawned_.clear();
}

void ScriptRun::close_request_socket() {
  if (request_socket) request_socket->close();
}

void ScriptRun::resume_if_ready(LightThread& thread) {
  if (is_terminated_ || !thread.wait || thread.wait.running()) return;
  resume(thread, std::exchange(thread.wait, {}).result());
}

void ScriptRun::resume(LightThread& thread, int argument_count) {
  lua_State* state = thread.coroutine.state;
  const int status = vm().resume(thread, argument_count);
  const Vm::MemoryLimitSuspension no_memory_limit{vm()};
  if (status == LUA_YIELD) {
    const bool waits = lua_touserdata(state, 1) == &wait_sentinel;
    lua_settop(state, 0);
    if (waits) return;
    thread.wait = {};
    if (can_yield()) {
      thread.wait = sleep_thread(thread, Duration{0});
      return;
    }
    lua_pushstring(state, "attempt to yield in a phase that cannot wait");
  }
  thread.wait = {};
  thread.is_alive = false;
  if (!thread.is_entry) --live_threads_;
  if (status != 0) fail(thread, status);
}

void ScriptRun::fail(LightThread& thread, int status) {
  lua_State* state = thread.coroutine.state;
  std::string cause = status == LUA_ERRMEM ? "Lua has used all of lua_max_memory: " : "runtime error: ";
  cause += lua_isstring(state, -1) != 0 ? lua_tostring(state, -1) : "unknown reason";
  luaL_traceback(vm().state(), state, cause.c_str(), 0);
  failure_ = fmt::format("{} failed: {}", label_, on_one_line(lua_tostring(vm().state(), -1)));
  lua_pop(vm().state(), 1);
  if (phase != Phase::init) log(Level::error, *failure_);
  terminate(ExitReason::failed);
}

void ScriptRun::spawn(lua_State* from) {
  if (live_threads_ == max_threads) throw std::runtime_error{"a script may have at most 4096 light threads"};
  if (nested_spawns_ == max_spawn_depth) throw std::runtime_error{"light threads are nested more than 100 deep"};
  const auto thread = spawned_.emplace(spawned_.end(), *this, false);
  ++live_threads_;
  lua_xmove(from, thread->coroutine.state, 1);
  ++nested_spawns_;
  resume(*thread, 0);
  --nested_spawns_;
  if (!thread->is_alive) spawned_.erase(thread);
}

void ScriptRun::kill(std::uint64_t thread_id) {
  const auto thread = std::ranges::find(spawned_, thread_id, &LightThread::id);
  if (thread == spawned_.end() || !std::exchange(thread->is_alive, false)) return;
  thread->wait = {};
  --live_threads_;
}

bool ScriptRun::can_yield() const { return yieldable_phases.contains(phase); }

void ScriptRun::log(Level level, std::string_view message) const {
  if (context.exchange) return context.exchange->log(level, message);
  log_message(level, fmt::format("{}, context: {}", message, phase == Phase::timer ? "ngx.timer" : name_of(phase)));
}

}  // namespace sluice::features::lua
