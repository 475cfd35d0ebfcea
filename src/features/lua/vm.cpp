#include "features/lua/vm.hpp"

#include "features/lua/binding.hpp"
#include "features/lua/cosocket_pool.hpp"
#include "features/lua/stack_guard.hpp"
#include "features/lua/timers.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t max_spare_coroutines = 1024;
constexpr Duration timer_grace_period{30'000};

Task<> wait_for_timers(std::shared_ptr<Vm> vm) {
  do {
    const Instant deadline = Clock::now() + timer_grace_period;
    while (!vm->timers().is_idle() && Clock::now() < deadline) co_await sleep_for(vm->loop(), Duration{20});
  } while (vm->timers().expire_prematurely());
}

// Replaces os.getenv. `env` cannot use setenv(), which is unsafe during a reload while other threads read variables.
int get_environment(lua_State* state) {
  const auto& given = *static_cast<const StringMap<std::string>*>(lua_touserdata(state, lua_upvalueindex(1)));
  const char* name = luaL_checkstring(state, 1);
  const auto found = given.find(name);
  lua_pushstring(state, found != given.end() ? found->second.c_str() : std::getenv(name));
  return 1;
}

}  // namespace

Vm::Vm(std::shared_ptr<const MainConfig> config, bool is_first)
    : config_(std::move(config)),
      is_first_(is_first),
      functions_(config_->scripts.size(), LUA_NOREF),
      state_(luaL_newstate()),
      watched_(config_->watchdog.get(), state_.get(), config_->max_run_time) {
  if (!state_) throw std::bad_alloc{};
  allocator_ = lua_getallocf(state(), &allocator_state_);
  memory_ = static_cast<std::size_t>(lua_gc(state(), LUA_GCCOUNT, 0) + 1) * 1024;
  lua_setallocf(state(), allocate, this);
  luaL_openlibs(state());
  lua_getglobal(state(), "os");
  lua_pushlightuserdata(state(), const_cast<StringMap<std::string>*>(&config_->environment));
  lua_pushcclosure(state(), get_environment, 1);
  lua_setfield(state(), -2, "getenv");
  lua_pop(state(), 1);
  load_api();
}

Vm::~Vm() {
  if (runs_exit_script) run_init_script(config_->exit_worker);
}

// LuaJIT frees its arena only if its own allocator is restored. Finalizers then find the Vm through the registry.
void Vm::Close::operator()(lua_State* state) const {
  Vm& vm = of(state);
  lua_pushlightuserdata(state, &vm);
  lua_setfield(state, LUA_REGISTRYINDEX, "sluice.closing");
  lua_setallocf(state, vm.allocator_, vm.allocator_state_);
  lua_close(state);
}

Vm& Vm::of(lua_State* state) {
  void* self = nullptr;
  if (lua_getallocf(state, &self) != allocate) {
    lua_getfield(state, LUA_REGISTRYINDEX, "sluice.closing");
    self = lua_touserdata(state, -1);
    lua_pop(state, 1);
  }
  return *static_cast<Vm*>(self);
}

void* Vm::allocate(void* self, void* block, std::size_t old_size, std::size_t new_size) {
  Vm& vm = *static_cast<Vm*>(self);
  if (new_size > old_size && vm.limits_memory_ && vm.memory_ + new_size - old_size > vm.config_->max_memory) {
    // After one allocation has failed, a reserve allows Lua to unwind and report the error.
    const bool uses_reserve = std::exchange(vm.ran_out_of_memory_, true) &&
                              vm.memory_ + new_size - old_size <= vm.config_->max_memory + 256 * 1024;
    if (!uses_reserve) return nullptr;
  }
  void* result = vm.allocator_(vm.allocator_state_, block, old_size, new_size);
  if (result || new_size == 0) vm.memory_ += new_size - old_size;
  return result;
}

void Vm::attach(Worker& worker, int worker_number) {
  StackGuard::protect_this_thread();
  worker_ = &worker;
  loop_ = &worker.loop();
  worker_number_ = worker_number;
  pools_ = std::make_unique<CosocketPools>(*this);
  timers_ = std::make_unique<Timers>(*this);
  for (const PerWorker<Redis> client : config_->redis_clients) redis_[client.slot] = worker.share(client);
}

std::optional<std::string> Vm::run_init_script(const Script* script) {
  if (!script) return std::nullopt;
  StackGuard::protect_this_thread();
  std::optional<InitReplay> replay;
  if (script->phase == Phase::init) replay.emplace(config_->init_recording, is_first_);
  RequestContext context{.vm = this};
  ScriptRun run{context, *config_->http_location, script->phase, script->label};
  push(*script, nullptr, run.stack());
  run.start(0);
  return run.failure();
}

void Vm::retire(std::shared_ptr<Vm> vm) {
  vm->worker_ = nullptr;
  if (vm->timers().is_idle()) return;
  Loop& loop = vm->loop();
  loop.detach(wait_for_timers(std::move(vm)));
}

bool Vm::is_exiting() const { return (timers_ && timers_->is_exiting()) || (worker_ && worker_->draining()); }

Vm::Coroutine Vm::take_coroutine() {
  if (spare_coroutines_.empty()) {
    lua_State* made = lua_newthread(state());
    return {made, luaL_ref(state(), LUA_REGISTRYINDEX)};
  }
  const Coroutine spare = spare_coroutines_.back();
  spare_coroutines_.pop_back();
  return spare;
}

void Vm::release(Coroutine coroutine, bool is_reusable) {
  if (is_reusable && spare_coroutines_.size() < max_spare_coroutines) {
    lua_resetthread(state(), coroutine.state);
    spare_coroutines_.push_back(coroutine);
  } else {
    luaL_unref(state(), LUA_REGISTRYINDEX, coroutine.reference);
  }
  if (!running_ && (std::exchange(ran_out_of_memory_, false) || memory_ > collect_at_)) collect_garbage();
}

// LuaJIT does not collect when an allocation fails, and by default waits until its memory has doubled.
void Vm::collect_garbage() {
  lua_gc(state(), LUA_GCCOLLECT, 0);
  collect_at_ = (memory_ + config_->max_memory) / 2;
  lua_gc(state(), LUA_GCSETPAUSE, static_cast<int>(std::clamp<std::size_t>(100 * collect_at_ / memory_, 105, 200)));
}

int Vm::resume(LightThread& thread, int arguments) {
  LightThread* const outer = std::exchange(running_, &thread);
  const bool limited_before = std::exchange(limits_memory_, true);
  if (!outer) {
    cached_time_ms.reset();
    watched_.begin_slice(thread.run.label());
  }
  const StackGuard stack_guard{state()};
  const int status = lua_resume(thread.coroutine.state, arguments);
  if (!outer) watched_.end_slice();
  limits_memory_ = limited_before;
  running_ = outer;
  return status;
}

Task<> Vm::sleep_thread(std::uint64_t thread_id, Duration timeout) {
  struct Registration {
    ~Registration() { sleeping.erase(id); }
    std::unordered_map<std::uint64_t, Timer*>& sleeping;
    std::uint64_t id;
  };
  Pending<bool> woken;
  Completion<bool> completion{woken};
  Timer timer{loop(), [&completion] { completion.complete(true); }};
  timer.set(timeout);
  sleeping_[thread_id] = &timer;
  const Registration entry{sleeping_, thread_id};
  co_await woken;
}

bool Vm::wake(std::uint64_t thread_id) {
  const auto found = sleeping_.find(thread_id);
  if (found == sleeping_.end()) return false;
  found->second->set(Duration{0});
  return true;
}

const Variable* Vm::variable(std::string_view name, const MainConfig& of_request) {
  if (&of_request != config_.get())
    return (variable_of_old_request_ = of_request.find_variable(name)) ? &*variable_of_old_request_ : nullptr;
  auto found = variables_.find(name);
  if (found == variables_.end()) {
    if (variables_.size() == max_cached_names) variables_.clear();
    found = variables_.emplace(name, config_->find_variable(name)).first;
  }
  return found->second ? &*found->second : nullptr;
}

}  // namespace sluice::features::lua
