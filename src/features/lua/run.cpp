#include "features/lua/run.hpp"

#include "features/lua/native.hpp"
#include "features/lua/socket.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_threads = 4096;
constexpr int deepest_spawn = 100;

}  // namespace

std::string on_one_line(std::string_view traceback) {
  std::string line;
  while (!traceback.empty()) {
    if (!line.empty()) line += line.ends_with(':') ? " " : "; ";
    line += trim(take_until(traceback, '\n'));
  }
  return line;
}

Task<int> park(Thread& thread, Duration timeout) {
  co_await thread.run.vm().park(thread.id, timeout);
  co_return 0;
}

Context::~Context() {
  if (!vm) return;
  while (!sockets.empty()) sockets.back()->close();
  luaL_unref(vm->state(), LUA_REGISTRYINDEX, table);
  // A background request may still be using it.
  if (own_vm.use_count() == 1) Vm::retire(std::move(own_vm));
}

void Context::copy_to(Exchange& background) const {
  if (!vm) return;
  Context& copy = background.state<Context>();
  copy.vm = vm;
  copy.own_vm = own_vm;
  copy.exchange = &background;
  copy.table_redirects = table_redirects;
  copy.chose_type = chose_type;
  if (table == LUA_NOREF) return;
  const Vm::Leniency leniency{*vm};
  lua_rawgeti(vm->state(), LUA_REGISTRYINDEX, table);
  copy.table = luaL_ref(vm->state(), LUA_REGISTRYINDEX);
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

}  // namespace sluice::features::lua
