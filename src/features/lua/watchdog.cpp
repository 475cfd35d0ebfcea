#include "features/lua/watchdog.hpp"

#include <csignal>
#include <lua.hpp>

#include "sluice/base/log.hpp"

namespace sluice::features::lua {
namespace {

constexpr Duration check_interval{200};
constexpr Duration alert_delay{2000};

thread_local Watchdog::WatchedVm* running_vm = nullptr;

// This hook fires at every instruction until the time slice ends, so pcall cannot keep the script running.
void stop_script(lua_State* state, lua_Debug* /*where*/) {
  if (running_vm && running_vm->is_overdue()) luaL_error(state, "%s", Watchdog::overdue_message);
  lua_sethook(state, nullptr, 0, 0);
}

}  // namespace

Watchdog::WatchedVm::WatchedVm(Watchdog* watchdog, lua_State* state, Duration max_run_time)
    : watchdog_(watchdog), state_(state), max_run_time_(max_run_time) {
  if (!watchdog_) return;
  const std::lock_guard lock{watchdog_->mutex_};
  watchdog_->vms_.push_back(this);
}

Watchdog::WatchedVm::~WatchedVm() {
  if (!watchdog_) return;
  const std::lock_guard lock{watchdog_->mutex_};
  watchdog_->vms_.remove(this);
}

void Watchdog::WatchedVm::begin_slice(const std::string& label) {
  outer_ = std::exchange(running_vm, this);
  label_.store(&label, std::memory_order_relaxed);
  thread_.store(::pthread_self(), std::memory_order_relaxed);
  slice_.store(slice_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
}

void Watchdog::WatchedVm::end_slice() {
  slice_.store(slice_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  running_vm = outer_;
}

// The signal handler sets the hook on the VM's own thread, because another thread would race with the collector.
void Watchdog::interrupt(int /*signal*/) {
  if (running_vm && running_vm->is_overdue()) lua_sethook(running_vm->state_, stop_script, LUA_MASKCOUNT, 1);
}

Watchdog::Watchdog() {
  struct sigaction action {};
  action.sa_handler = interrupt;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGURG, &action, nullptr);
  thread_ = std::thread{[this] {
    ::pthread_setname_np(::pthread_self(), "sluice-watchdog");
    std::unique_lock lock{mutex_};
    while (!stop_.wait_for(lock, check_interval, [this] { return stopping_; })) {
      for (WatchedVm* vm : vms_) check(*vm);
    }
  }};
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void Watchdog::check(WatchedVm& vm) {
  const std::uint64_t slice = vm.slice_.load(std::memory_order_acquire);
  if (slice != std::exchange(vm.seen_slice_, slice)) {
    vm.seen_at_ = Clock::now();
    vm.reported_ = false;
  }
  const auto taken = Clock::now() - vm.seen_at_;
  if (slice % 2 == 0 || taken < vm.max_run_time_) return;
  vm.overdue_slice_ = slice;
  ::pthread_kill(vm.thread_, SIGURG);
  if (taken < vm.max_run_time_ + alert_delay || std::exchange(vm.reported_, true)) return;
  log(Level::alert, "a worker is stuck in {}, in compiled code or a blocking call, and cannot be interrupted",
      *vm.label_.load());
}

}  // namespace sluice::features::lua
