#pragma once

#include <lua.hpp>

#include "features/lua/main_config.hpp"
#include "features/lua/watchdog.hpp"

namespace sluice::features::lua {

class CosocketPools;
class Timers;
struct LightThread;

// One Lua state and everything that its scripts share. A VM may be created on any thread, and then belongs to the
// worker that it is attached to.
class Vm {
 public:
  // Suspends lua_max_memory for a scope, because a Lua error must not be thrown through a task.
  class MemoryLimitSuspension {
   public:
    explicit MemoryLimitSuspension(Vm& vm) : vm_(vm), before_(std::exchange(vm.limits_memory_, false)) {}
    MemoryLimitSuspension(const MemoryLimitSuspension&) = delete;
    ~MemoryLimitSuspension() { vm_.limits_memory_ = before_; }

   private:
    Vm& vm_;
    bool before_;
  };

  // A coroutine, with the registry reference that protects it from the garbage collector.
  struct Coroutine {
    lua_State* state;
    int reference;
  };

  // Only the first VM's init_by_lua changes shared dictionaries, because nginx runs that script once.
  Vm(std::shared_ptr<const MainConfig> config, bool is_first);
  Vm(const Vm&) = delete;
  ~Vm();

  static Vm& of(lua_State* state);
  // Releases the VM after its timers have ended or their grace period has passed.
  static void retire(std::shared_ptr<Vm> vm);

  // Runs init_by_lua, init_worker_by_lua or exit_worker_by_lua. Returns the error message if the script fails.
  std::optional<std::string> run_init_script(const Script* script);
  void attach(Worker& worker, int worker_number);
  // Replaces the value on top of the main stack with what a Lua function of the `native` table makes of it. Returns
  // false, and leaves the error there, if the function fails.
  bool call_helper(const char* name);

  // Pushes a script's function. If the script's file cannot be loaded, logs the cause and returns an HTTP status.
  std::optional<int> push(const Script& script, Exchange* exchange, lua_State* onto);
  Coroutine take_coroutine();
  void release(Coroutine coroutine, bool is_reusable);
  // Calls lua_resume() under lua_max_run_time and lua_max_memory.
  int resume(LightThread& thread, int arguments);

  // Waits until wake() is called with the thread's id, or the timeout passes.
  Task<> sleep_thread(std::uint64_t thread_id, Duration timeout);
  // Resumes a sleeping thread on a later turn of the loop. Returns false if the thread is not sleeping.
  bool wake(std::uint64_t thread_id);
  std::uint64_t new_thread_id() { return ++latest_thread_id_; }

  // Returns null for a variable that the request's configuration lacks. The result is valid until the next call.
  const Variable* variable(std::string_view name, const MainConfig& of_request);
  Redis& redis(PerWorker<Redis> handle) const { return *redis_.at(handle.slot); }

  const MainConfig& config() const { return *config_; }
  lua_State* state() const { return state_.get(); }
  LightThread* running() const { return running_; }
  bool is_overdue() const { return watched_.is_overdue(); }
  bool repeats_init() const { return !is_first_ && !loop_; }
  bool is_exiting() const;
  int worker_number() const { return worker_number_; }
  // Returns null once the worker has left this configuration.
  Worker* worker() const { return worker_; }
  Loop& loop() const { return *loop_; }
  Timers& timers() const { return *timers_; }
  CosocketPools& pools() const { return *pools_; }

  // As in nginx, ngx.now() is cached until the script yields or calls ngx.update_time().
  std::optional<std::int64_t> cached_time_ms;
  bool runs_exit_script = false;

 private:
  static constexpr std::size_t max_cached_names = 1024;
  static constexpr const char* native_table = "sluice.native";

  struct Close {
    void operator()(lua_State* state) const;
  };

  static void* allocate(void* self, void* block, std::size_t old_size, std::size_t new_size);
  void collect_garbage();
  void load_api();
  bool load(const Chunk& chunk);
  std::optional<int> push_file(const Script& script, Exchange& exchange);

  std::shared_ptr<const MainConfig> config_;
  bool is_first_;
  lua_Alloc allocator_ = nullptr;
  void* allocator_state_ = nullptr;
  std::size_t memory_ = 0;
  std::size_t collect_at_ = config_->max_memory / 2;
  bool limits_memory_ = false;
  bool ran_out_of_memory_ = false;
  LightThread* running_ = nullptr;
  Worker* worker_ = nullptr;  // The worker is null after retire().
  Loop* loop_ = nullptr;
  int worker_number_ = 0;
  std::uint64_t latest_thread_id_ = 0;
  std::unordered_map<std::uint64_t, Timer*> sleeping_;
  std::map<std::size_t, std::shared_ptr<Redis>> redis_;
  StringMap<std::optional<Variable>> variables_;
  std::optional<Variable> variable_of_old_request_;
  std::vector<int> functions_;  // These registry references are indexed by Script::number.
  StringMap<int> functions_by_file_;
  std::vector<Coroutine> spare_coroutines_;
  // The order of these members matters: timers use the Lua state, and the state's cosockets use the pools.
  std::unique_ptr<CosocketPools> pools_;
  std::unique_ptr<lua_State, Close> state_;
  Watchdog::WatchedVm watched_;
  std::unique_ptr<Timers> timers_;
};

}  // namespace sluice::features::lua
