#pragma once

#include <lua.hpp>

#include "features/lua/overseer.hpp"
#include "features/lua/program.hpp"

namespace sluice::features::lua {

class SocketPools;
class Timers;
struct Thread;

// One Lua state, and all that its scripts share. It is made on any thread, and then belongs to the worker that it
// is attached to.
class Vm {
 public:
  // While one lasts, lua_max_memory refuses nothing: a Lua error must not be thrown through a task.
  class Leniency {
   public:
    explicit Leniency(Vm& vm) : vm_(vm), before_(std::exchange(vm.limits_memory_, false)) {}
    Leniency(const Leniency&) = delete;
    ~Leniency() { vm_.limits_memory_ = before_; }

   private:
    Vm& vm_;
    bool before_;
  };

  // A coroutine, kept from the collector.
  struct Coroutine {
    lua_State* state;
    int reference;
  };

  // Only the first state's init_by_lua changes shared dictionaries, since nginx runs that script once.
  Vm(std::shared_ptr<const Program> program, bool is_first);
  Vm(const Vm&) = delete;
  ~Vm();

  static Vm& of(lua_State* state);
  // Lets go of it once its timers have ended, or have had their time.
  static void retire(std::shared_ptr<Vm> vm);

  // Runs init_by_lua or init_worker_by_lua. Gives the error, if it fails.
  std::optional<std::string> prepare(const Script* script);
  void attach(Worker& worker, int worker_number);

  // Pushes a script's function. If its file cannot be loaded, it logs why and gives the status to fail with.
  std::optional<int> push(const Script& script, Exchange* exchange, lua_State* onto);
  Coroutine take_coroutine();
  void release(Coroutine coroutine, bool is_reusable);
  // As lua_resume(), within the limits on time and memory.
  int resume(Thread& thread, int arguments);

  // Waits until wake() is called with the thread's id, or for the timeout.
  Task<> park(std::uint64_t thread_id, Duration timeout);
  // The thread runs on a later turn of the loop. False if it is not parked.
  bool wake(std::uint64_t thread_id);
  std::uint64_t new_thread_id() { return ++latest_thread_id_; }

  // Null if there is none. Valid until the next call.
  const Variable* variable(std::string_view name);
  Redis& redis(PerWorker<Redis> handle) const { return *redis_.at(handle.slot); }

  const Program& program() const { return *program_; }
  lua_State* state() const { return state_.get(); }
  Thread* running() const { return running_; }
  bool is_overdue() const { return ward_.is_overdue(); }
  bool repeats_init() const { return !is_first_ && !loop_; }
  bool is_exiting() const;
  int worker_number() const { return worker_number_; }
  Loop& loop() const { return *loop_; }
  Timers& timers() const { return *timers_; }
  SocketPools& pools() const { return *pools_; }

  // As in nginx, the clock stands still while a script runs.
  std::optional<std::int64_t> frozen_milliseconds;

 private:
  static constexpr std::size_t most_remembered_names = 1024;
  static constexpr const char* loop_guard = "sluice.loop_guard";

  struct Close {
    void operator()(lua_State* state) const;
  };

  static void* allocate(void* self, void* block, std::size_t old_size, std::size_t new_size);
  void make_room();
  void load_api();
  bool load(const Chunk& chunk);
  std::optional<int> push_file(const Script& script, Exchange& exchange);

  std::shared_ptr<const Program> program_;
  bool is_first_;
  lua_Alloc allocator_ = nullptr;
  void* allocator_state_ = nullptr;
  std::size_t memory_ = 0;
  std::size_t collect_at_ = program_->most_memory / 2;
  bool limits_memory_ = false;
  bool ran_out_of_memory_ = false;
  Thread* running_ = nullptr;
  Worker* worker_ = nullptr;  // null once retired
  Loop* loop_ = nullptr;
  int worker_number_ = 0;
  std::uint64_t latest_thread_id_ = 0;
  std::unordered_map<std::uint64_t, Timer*> parked_;
  std::map<std::size_t, std::shared_ptr<Redis>> redis_;
  StringMap<std::optional<Variable>> variables_;
  std::vector<int> functions_;  // references, by Script::number
  StringMap<int> functions_by_file_;
  std::vector<Coroutine> spare_coroutines_;
  // Timers use the state, and the state's sockets use the pools.
  std::unique_ptr<SocketPools> pools_;
  std::unique_ptr<lua_State, Close> state_;
  Overseer::Ward ward_;
  std::unique_ptr<Timers> timers_;
};

}  // namespace sluice::features::lua
