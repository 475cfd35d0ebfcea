#pragma once

#include <list>
#include <span>

#include "features/lua/request_context.hpp"
#include "features/lua/script_output.hpp"

namespace sluice::upstream {
struct Balancing;
}

namespace sluice::features::lua {

class ScriptRun;

// A script's entry coroutine, or a coroutine from ngx.thread.spawn().
struct LightThread {
  LightThread(ScriptRun& its_run, bool is_entry_thread);
  LightThread(const LightThread&) = delete;
  ~LightThread();

  ScriptRun& run;
  std::uint64_t id;
  Vm::Coroutine coroutine;
  bool is_entry;
  bool is_alive = true;
  // `wait` pushes its results onto this stack. The pointer can change during any co_await.
  lua_State* results = nullptr;
  Task<int> wait;  // The task returns the number of results that it pushed.
};

// The piece of a reply's body that a body filter sees as ngx.arg.
struct BodyChunk {
  std::string_view data;
  bool is_last;
  std::string replacement;
};

// One execution of a script, which lasts until all its light threads have ended. Destroying it aborts the script.
class ScriptRun {
 public:
  enum class ExitReason { returned, failed, exited, rerouted, refused };

  // `label` must outlive the VM.
  ScriptRun(RequestContext& its_context, const LocationConfig& its_location, Phase its_phase, const std::string& label)
      : context(its_context),
        location(its_location),
        phase(its_phase),
        output(*this),
        label_(label),
        entry_thread_(*this, true) {}

  ~ScriptRun() { close_request_socket(); }

  // This stack holds the function and its arguments before start(), and the return values afterwards.
  lua_State* stack() const { return entry_thread_.coroutine.state; }
  // Runs the script until it ends or waits. Unless is_over() is then true, the caller must await finish().
  void start(int argument_count) { resume(entry_thread_, argument_count); }
  bool is_over() const {
    return is_terminated_ || (!entry_thread_.is_alive && live_threads_ == (awaits_abort ? 1U : 0U));
  }
  Task<> finish();

  // Ends the script. No thread is resumed afterwards.
  void terminate(ExitReason how) {
    exit_reason = how;
    is_terminated_ = true;
  }
  bool is_terminated() const { return is_terminated_; }
  // Runs the function on top of `from` as a new thread, until it ends or waits.
  void spawn(lua_State* from);
  void kill(std::uint64_t thread_id);
  // The next handler may read the request, so the script's own reading must end first.
  void close_request_socket();

  Vm& vm() const { return *context.vm; }
  bool can_yield() const;
  const std::string& label() const { return label_; }
  const std::optional<std::string>& failure() const { return failure_; }
  void log(Level level, std::string_view message) const;

  RequestContext& context;
  const LocationConfig& location;
  const Phase phase;
  ScriptOutput output;
  ExitReason exit_reason = ExitReason::returned;
  int exit_status = 0;
  std::optional<Error> refusal;
  std::span<const Template> arguments;  // Scripts read these as ngx.arg.
  BodyChunk* chunk = nullptr;
  upstream::Balancing* balancing = nullptr;
  std::shared_ptr<Cosocket> request_socket;
  bool has_abort_handler = false;
  bool awaits_abort = false;  // The thread of ngx.on_abort is waiting, which does not keep the script running.

 private:
  struct AnyWait;

  void resume(LightThread& thread, int argument_count);
  void resume_if_ready(LightThread& thread);
  void fail(LightThread& thread, int status);

  const std::string& label_;
  LightThread entry_thread_;
  std::list<LightThread> spawned_;
  std::size_t live_threads_ = 0;
  int nested_spawns_ = 0;
  bool is_terminated_ = false;
  std::optional<std::string> failure_;
};

}  // namespace sluice::features::lua
