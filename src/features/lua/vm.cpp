#include "features/lua/vm.hpp"

#include <unistd.h>

#include "features/lua/departures.hpp"
#include "features/lua/native.hpp"
#include "features/lua/socket_pools.hpp"
#include "features/lua/timers.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_spare_coroutines = 1024;
constexpr std::size_t most_remembered_names = 1024;
constexpr Duration time_for_last_timers{30'000};
constexpr const char* loop_guard = "sluice.loop_guard";

struct Part {
  const char* name;
  std::string_view code;
};

// Each is called with the native functions and the table `ngx`.
constexpr Part parts[] = {
    {
        "=[ngx]",
#include "features/lua/api/ngx.lua.inc"
    },
    {
        "=[ngx codecs]",
#include "features/lua/api/codecs.lua.inc"
    },
    {
        "=[ngx.req]",
#include "features/lua/api/request.lua.inc"
    },
    {
        "=[ngx.resp]",
#include "features/lua/api/reply.lua.inc"
    },
    {
        "=[ngx.re]",
#include "features/lua/api/regex.lua.inc"
    },
    {
        "=[ngx.shared]",
#include "features/lua/api/shared.lua.inc"
    },
    {
        "=[ngx.thread]",
#include "features/lua/api/threads.lua.inc"
    },
    {
        "=[ngx.location]",
#include "features/lua/api/location.lua.inc"
    },
    {
        "=[ngx.socket]",
#include "features/lua/api/socket.lua.inc"
    },
    {
        "=[sluice]",
#include "features/lua/api/sluice.lua.inc"
    },
    {
        "=[loading]",
#include "features/lua/api/loading.lua.inc"
    },
};

void push_settings(lua_State* state, const Program& program) {
  lua_newtable(state);
  const auto set = [state](const char* name, const auto& value) {
    push(state, value);
    lua_setfield(state, -2, name);
  };
  set("prefix", (program.prefix / "").string());
  set("package_path", program.package_path);
  set("package_cpath", program.package_cpath);
  set("pid", ::getpid());
  set("workers", program.workers);
  set("most_cached_patterns", program.most_cached_patterns);
  set("match_limit", program.match_limit);
}

bool climbs(const std::filesystem::path& path) { return std::find(path.begin(), path.end(), "..") != path.end(); }

// Absent if a variable could lead it out of the folder that the configuration names.
std::optional<std::filesystem::path> file_of(const Script& script, Exchange& exchange) {
  const std::string_view rendered = script.file->render(exchange);
  if (script.file->constant()) return rendered;
  const std::string& fixed = script.file->parts().front().literal;
  const std::string_view chosen = rendered.substr(fixed.rfind('/') + 1);
  if (chosen.find('\0') != std::string_view::npos || climbs(chosen)) return std::nullopt;
  return rendered;
}

Task<> outlast_timers(std::shared_ptr<Vm> vm) {
  do {
    const Instant deadline = Clock::now() + time_for_last_timers;
    while (!vm->timers().are_done() && Clock::now() < deadline) co_await sleep_for(vm->loop(), Duration{20});
  } while (vm->timers().hurry());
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

void Vm::load_api() {
  lua_State* main = state();
  lua_newtable(main);
  for (const auto open : {open_runs, open_logs, open_timers, open_request, open_reply, open_captures, open_codecs,
                          open_regexes, open_dicts, open_sockets, open_gateway}) {
    open(main);
  }
  push_settings(main, *program_);
  lua_setfield(main, 1, "settings");
  lua_newtable(main);
  for (const Part& part : parts) {
    const bool is_loaded = luaL_loadbuffer(main, part.code.data(), part.code.size(), part.name) == 0;
    if (is_loaded) {
      lua_pushvalue(main, 1);
      lua_pushvalue(main, 2);
    }
    if (!is_loaded || lua_pcall(main, 2, 0, 0) != 0) throw std::runtime_error{lua_tostring(main, -1)};
  }
  lua_getfield(main, 1, "guard_loops");
  lua_setfield(main, LUA_REGISTRYINDEX, loop_guard);
  lua_settop(main, 0);
}

void Vm::attach(Worker& worker, int worker_number) {
  worker_ = &worker;
  loop_ = &worker.loop();
  worker_number_ = worker_number;
  departures_ = std::make_unique<Departures>(*loop_);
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
  loop.see_through(outlast_timers(std::move(vm)));
}

bool Vm::is_exiting() const { return (timers_ && timers_->are_hurried()) || (worker_ && worker_->draining()); }

// Leaves the function, or else the error, on the main stack.
bool Vm::load(const Chunk& chunk) {
  const std::string code = std::string(chunk.first_line - 1, '\n') + chunk.code;
  if (luaL_loadbuffer(state(), code.data(), code.size(), chunk.name.c_str()) != 0) return false;
  lua_getfield(state(), LUA_REGISTRYINDEX, loop_guard);
  lua_pushvalue(state(), -2);
  if (lua_pcall(state(), 1, 0, 0) != 0) lua_pop(state(), 1);
  return true;
}

std::optional<int> Vm::push(const Script& script, Exchange* exchange, lua_State* onto) {
  if (!script.chunk || (exchange && script.file && exchange->find<Context>()->own_vm)) {
    const std::optional<int> status = push_file(script, *exchange);
    if (!status) lua_xmove(state(), onto, 1);
    return status;
  }
  int& function = functions_[script.number];
  if (function == LUA_NOREF) {
    load(*script.chunk);
    function = luaL_ref(state(), LUA_REGISTRYINDEX);
  }
  lua_rawgeti(onto, LUA_REGISTRYINDEX, function);
  return std::nullopt;
}

std::optional<int> Vm::push_file(const Script& script, Exchange& exchange) {
  const auto refuse = [&](int status, std::string_view cause) {
    exchange.log(Level::error, fmt::format("{} cannot load its file: {}", script.place, cause));
    return status;
  };
  const std::optional<std::filesystem::path> file = file_of(script, exchange);
  if (!file) return refuse(404, "a variable in the path holds \"..\" or a NUL byte");
  auto known = functions_by_file_.find(file->native());
  if (known == functions_by_file_.end()) {
    try {
      if (!load(Chunk::of_file(program_->prefix / *file))) {
        refuse(500, lua_tostring(state(), -1));
        lua_pop(state(), 1);
        return 500;
      }
    } catch (const std::system_error& error) {
      return refuse(error.code() == std::errc::no_such_file_or_directory ? 404 : 500, error.code().message());
    }
    if (functions_by_file_.size() == most_remembered_names) return std::nullopt;
    known = functions_by_file_.emplace(file->native(), luaL_ref(state(), LUA_REGISTRYINDEX)).first;
  }
  lua_rawgeti(state(), LUA_REGISTRYINDEX, known->second);
  return std::nullopt;
}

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
