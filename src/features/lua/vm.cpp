#include "features/lua/vm.hpp"

#include "features/lua/native.hpp"
#include "features/lua/socket_pools.hpp"
#include "features/lua/timers.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_spare_coroutines = 1024;
constexpr Duration time_for_last_timers{30'000};

Task<> outlast_timers(std::shared_ptr<Vm> vm) {
  do {
    const Instant deadline = Clock::now() + time_for_last_timers;
    while (!vm->timers().are_done() && Clock::now() < deadline) co_await sleep_for(vm->loop(), Duration{20});
  } while (vm->timers().hurry());
}

// setenv() would not be safe at a reload, while other threads read.
int get_environment(lua_State* state) {
  const auto& given = *static_cast<const StringMap<std::string>*>(lua_touserdata(state, lua_upvalueindex(1)));
  const char* name = luaL_checkstring(state, 1);
  const auto found = given.find(name);
  lua_pushstring(state, found != given.end() ? found->second.c_str() : std::getenv(name));
  return 1;
}

}  // namespace

Vm::Vm(std::shared_ptr<const Program> program, bool is_first)
    : program_(std::move(program)),
      is_first_(is_first),
      functions_(program_->scripts.size(), LUA_NOREF),
      state_(luaL_newstate()),
      ward_(*program_->overseer, state_.get(), program_->longest_turn) {
  if (!state_) throw std::bad_alloc{};
  allocator_ = lua_getallocf(state(), &allocator_state_);
  memory_ = static_cast<std::size_t>(lua_gc(state(), LUA_GCCOUNT, 0) + 1) * 1024;
  lua_setallocf(state(), allocate, this);
  luaL_openlibs(state());
  lua_getglobal(state(), "os");
  lua_pushlightuserdata(state(), const_cast<StringMap<std::string>*>(&program_->environment));
  lua_pushcclosure(state(), get_environment, 1);
  lua_setfield(state(), -2, "getenv");
  lua_pop(state(), 1);
  load_api();
}

Vm::~Vm() = default;

// LuaJIT frees its arena only if it finds its own allocator in place, and finalizers need this one.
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
  if (new_size > old_size && vm.limits_memory_ && vm.memory_ + new_size - old_size > vm.program_->most_memory) {
    // What it takes to unwind and report the error must not be refused as well.
    const bool is_aftermath = std::exchange(vm.ran_out_of_memory_, true) &&
                              vm.memory_ + new_size - old_size <= vm.program_->most_memory + 256 * 1024;
    if (!is_aftermath) return nullptr;
  }
  void* result = vm.allocator_(vm.allocator_state_, block, old_size, new_size);
  if (result || new_size == 0) vm.memory_ += new_size - old_size;
  return result;
}

void Vm::attach(Worker& worker, int worker_number) {
  worker_ = &worker;
  loop_ = &worker.loop();
  worker_number_ = worker_number;
  pools_ = std::make_unique<SocketPools>(*this);
  timers_ = std::make_unique<Timers>(*this);
  for (const PerWorker<Redis> client : program_->redis_clients) redis_[client.slot] = worker.share(client);
}

std::optional<std::string> Vm::prepare(const Script* script) {
  if (!script) return std::nullopt;
  Context context{.vm = this};
  Run run{context, *program_->http_site, script->phase, script->place};
  push(*script, nullptr, run.stack());
  run.start(0);
  return run.failure();
}

void Vm::retire(std::shared_ptr<Vm> vm) {
  vm->worker_ = nullptr;
  if (vm->timers().are_done()) return;
  Loop& loop = vm->loop();
  loop.detach(outlast_timers(std::move(vm)));
}

bool Vm::is_exiting() const { return (timers_ && timers_->are_hurried()) || (worker_ && worker_->draining()); }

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
  if (is_reusable && spare_coroutines_.size() < most_spare_coroutines) {
    lua_resetthread(state(), coroutine.state);
    spare_coroutines_.push_back(coroutine);
  } else {
    luaL_unref(state(), LUA_REGISTRYINDEX, coroutine.reference);
  }
  if (!running_ && (std::exchange(ran_out_of_memory_, false) || memory_ > collect_at_)) make_room();
}

// LuaJIT does not collect when an allocation fails, and by default not before its memory has doubled.
void Vm::make_room() {
  lua_gc(state(), LUA_GCCOLLECT, 0);
  collect_at_ = (memory_ + program_->most_memory) / 2;
  lua_gc(state(), LUA_GCSETPAUSE, static_cast<int>(std::clamp<std::size_t>(100 * collect_at_ / memory_, 105, 200)));
}

int Vm::resume(Thread& thread, int arguments) {
  Thread* const outer = std::exchange(running_, &thread);
  const bool limited_before = std::exchange(limits_memory_, true);
  if (!outer) {
    frozen_milliseconds.reset();
    ward_.begin_turn(thread.run.place());
  }
  const int status = lua_resume(thread.coroutine.state, arguments);
  if (!outer) ward_.end_turn();
  limits_memory_ = limited_before;
  running_ = outer;
  return status;
}

Task<> Vm::park(std::uint64_t thread_id, Duration timeout) {
  struct Entry {
    ~Entry() { parked.erase(id); }
    std::unordered_map<std::uint64_t, Timer*>& parked;
    std::uint64_t id;
  };
  Pending<bool> woken;
  Completion<bool> completion{woken};
  Timer timer{loop(), [&completion] { completion.complete(true); }};
  timer.set(timeout);
  parked_[thread_id] = &timer;
  const Entry entry{parked_, thread_id};
  co_await woken;
}

bool Vm::wake(std::uint64_t thread_id) {
  const auto place = parked_.find(thread_id);
  if (place == parked_.end()) return false;
  place->second->set(Duration{0});
  return true;
}

const Variable* Vm::variable(std::string_view name) {
  auto place = variables_.find(name);
  if (place == variables_.end()) {
    if (variables_.size() == most_remembered_names) variables_.clear();
    place = variables_.emplace(name, program_->find_variable(name)).first;
  }
  return place->second ? &*place->second : nullptr;
}

}  // namespace sluice::features::lua
