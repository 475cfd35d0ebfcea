#include "features/lua/stack_guard.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <csignal>
#include <mutex>
#include <utility>
#include <vector>

namespace sluice::features::lua {
namespace {

// The zone is larger than any frame, so none can step over it. The reserve below it is for raising the error.
constexpr std::size_t zone_size = 64 * 1024;
constexpr std::size_t reserve = 512 * 1024;

thread_local char* zone = nullptr;
thread_local volatile std::sig_atomic_t is_zone_open = 0;
thread_local lua_State* running = nullptr;
struct sigaction previous_action;

// This hook stays until the stretch ends, because pcall lets a script go on at the same depth.
void fail_if_deep(lua_State* state, lua_Debug* /*where*/) {
  if (static_cast<char*>(__builtin_frame_address(0)) < zone + 2 * zone_size) luaL_error(state, "C stack overflow");
}

void on_fault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
  if (!zone || fault->si_addr < zone || fault->si_addr >= zone + zone_size) {
    // The instruction faults again, and is then handled as it would have been without this handler.
    ::sigaction(SIGSEGV, &previous_action, nullptr);
    if (fault->si_code <= 0) ::raise(SIGSEGV);
    return;
  }
  ::mprotect(zone, zone_size, PROT_READ | PROT_WRITE);
  is_zone_open = 1;
  if (running) lua_sethook(running, fail_if_deep, LUA_MASKCOUNT, 1);
}

class ThreadProtection {
 public:
  ThreadProtection() {
    pthread_attr_t attributes;
    void* lowest = nullptr;
    std::size_t size = 0;
    ::pthread_getattr_np(::pthread_self(), &attributes);
    ::pthread_attr_getstack(&attributes, &lowest, &size);
    ::pthread_attr_destroy(&attributes);
    if (size < 2 * reserve) return;
    zone = static_cast<char*>(lowest) + reserve;
    ::mprotect(zone, zone_size, PROT_NONE);

    stack_t existing{};
    ::sigaltstack(nullptr, &existing);
    if ((existing.ss_flags & SS_DISABLE) == 0) return;
    signal_stack_.resize(zone_size);
    const stack_t own{.ss_sp = signal_stack_.data(), .ss_size = signal_stack_.size()};
    ::sigaltstack(&own, nullptr);
  }

  // The C library gives the stack to a later thread.
  ~ThreadProtection() {
    if (zone) ::mprotect(std::exchange(zone, nullptr), zone_size, PROT_READ | PROT_WRITE);
    const stack_t none{.ss_flags = SS_DISABLE};
    if (!signal_stack_.empty()) ::sigaltstack(&none, nullptr);
  }

 private:
  std::vector<char> signal_stack_;
};

}  // namespace

void StackGuard::protect_this_thread() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action {};
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    ::sigaction(SIGSEGV, &action, &previous_action);
  });
  sigset_t faults;
  ::sigemptyset(&faults);
  ::sigaddset(&faults, SIGSEGV);
  ::pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
  thread_local const ThreadProtection protection;
}

StackGuard::StackGuard(lua_State* state) : outer_(std::exchange(running, state)) {}

StackGuard::~StackGuard() {
  lua_State* const state = std::exchange(running, outer_);
  if (is_zone_open == 0 || outer_) return;
  is_zone_open = 0;
  ::mprotect(zone, zone_size, PROT_NONE);
  lua_sethook(state, nullptr, 0, 0);
}

}  // namespace sluice::features::lua
