#pragma once

#include <list>
#include <span>

#include "features/lua/reply.hpp"
#include "features/lua/vm.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::lua {

class Run;
class Socket;

// What the scripts of one request share, or what one timer has.
struct Context {
  ~Context();

  // Copies text into the request's arena. Throws once the scripts have put too much there.
  std::string_view keep(std::string_view text);
  void spend(std::size_t bytes);
  // A background request shares this one's ngx.ctx.
  void copy_to(Exchange& background) const;

  Vm* vm = nullptr;
  std::shared_ptr<Vm> own_vm;  // under `lua_code_cache off`
  Exchange* exchange = nullptr;
  int table = LUA_NOREF;    // ngx.ctx
  int table_redirects = 0;  // an internal redirect starts a new one
  std::vector<Socket*> sockets;
  std::size_t spent_bytes = 0;
  bool chose_type = false;
  bool is_reading_body = false;
};

// A script's first coroutine, or one from ngx.thread.spawn().
struct Thread {
  Thread(Run& its_run, bool is_its_first);
  Thread(const Thread&) = delete;
  ~Thread();

  Run& run;
  std::uint64_t id;
  Vm::Coroutine coroutine;
  bool is_first;
  bool is_alive = true;
  lua_State* results = nullptr;  // where `wait` pushes them; read it afresh after each co_await
  Task<int> wait;                // gives their number
};

// One script, from its start until all its threads have ended. Destroying it abandons the script.
class Run {
 public:
  enum class Ending { returned, failed, exited, rerouted, refused };

  // `place` must last as long as the state does.
  Run(Context& its_context, const Site& its_site, Phase its_phase, const std::string& place)
      : context(its_context), site(its_site), phase(its_phase), reply(*this), place_(place), first_(*this, true) {}

  // For the function and its arguments, and afterwards what it returned.
  lua_State* stack() const { return first_.coroutine.state; }
  // Runs until the script ends or waits. If it is not over by then, finish() must follow.
  void start(int argument_count) { resume(first_, argument_count); }
  bool is_over() const { return is_cut_short_ || (!first_.is_alive && live_threads_ == 0); }
  Task<> finish();

  // No thread is resumed after this.
  void cut_short(Ending how) {
    ending = how;
    is_cut_short_ = true;
  }
  bool is_cut_short() const { return is_cut_short_; }
  // Runs the function on top of `from` as a new thread, until it ends or waits.
  void spawn(lua_State* from);
  void kill(std::uint64_t thread_id);

  Vm& vm() const { return *context.vm; }
  bool may_wait() const;
  const std::string& place() const { return place_; }
  const std::optional<std::string>& failure() const { return failure_; }
  void log(Level level, std::string_view message) const;

  Context& context;
  const Site& site;
  const Phase phase;
  Reply reply;
  Ending ending = Ending::returned;
  int exit_status = 0;
  std::optional<Error> refusal;
  std::span<const Template> arguments;  // ngx.arg

 private:
  struct AnyWait;

  void resume(Thread& thread, int argument_count);
  void resume_if_ready(Thread& thread);
  void fail(Thread& thread, int status);

  const std::string& place_;
  Thread first_;
  std::list<Thread> spawned_;
  std::size_t live_threads_ = 0;
  int nested_spawns_ = 0;
  bool is_cut_short_ = false;
  std::optional<std::string> failure_;
};

}  // namespace sluice::features::lua
