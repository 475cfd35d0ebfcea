#include "features/lua/overseer.hpp"

#include <csignal>
#include <lua.hpp>

#include "sluice/base/log.hpp"

namespace sluice::features::lua {
namespace {

constexpr Duration time_between_looks{200};
constexpr Duration time_to_obey{2000};

thread_local Overseer::Ward* running_ward = nullptr;

// It fires at every instruction until the turn is over, so pcall cannot carry on.
void stop_script(lua_State* state, lua_Debug* /*where*/) {
  if (running_ward && running_ward->is_overdue()) luaL_error(state, "%s", Overseer::overdue_message);
  lua_sethook(state, nullptr, 0, 0);
}

}  // namespace

Overseer::Ward::Ward(Overseer& overseer, lua_State* state, Duration longest_turn)
    : overseer_(overseer), state_(state), longest_turn_(longest_turn) {
  const std::lock_guard lock{overseer_.mutex_};
  overseer_.wards_.push_back(this);
}

Overseer::Ward::~Ward() {
  const std::lock_guard lock{overseer_.mutex_};
  overseer_.wards_.remove(this);
}

void Overseer::Ward::begin_turn(const std::string& place) {
  outer_ = std::exchange(running_ward, this);
  place_.store(&place, std::memory_order_relaxed);
  thread_.store(::pthread_self(), std::memory_order_relaxed);
  turn_.store(turn_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
}

void Overseer::Ward::end_turn() {
  turn_.store(turn_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
  running_ward = outer_;
}

// A hook is set from the state's own thread, because setting it from another would race with the collector.
void Overseer::interrupt(int /*signal*/) {
  if (running_ward && running_ward->is_overdue()) lua_sethook(running_ward->state_, stop_script, LUA_MASKCOUNT, 1);
}

Overseer::Overseer() {
  struct sigaction action {};
  action.sa_handler = interrupt;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGURG, &action, nullptr);
  thread_ = std::thread{[this] {
    ::pthread_setname_np(::pthread_self(), "sluice-overseer");
    std::unique_lock lock{mutex_};
    while (!stop_.wait_for(lock, time_between_looks, [this] { return stopping_; })) {
      for (Ward* ward : wards_) look_at(*ward);
    }
  }};
}

Overseer::~Overseer() {
  {
    const std::lock_guard lock{mutex_};
    stopping_ = true;
  }
  stop_.notify_one();
  thread_.join();
}

void Overseer::look_at(Ward& ward) {
  const std::uint64_t turn = ward.turn_.load(std::memory_order_acquire);
  if (turn != std::exchange(ward.seen_turn_, turn)) {
    ward.seen_at_ = Clock::now();
    ward.reported_ = false;
  }
  const auto taken = Clock::now() - ward.seen_at_;
  if (turn % 2 == 0 || taken < ward.longest_turn_) return;
  ward.overdue_turn_ = turn;
  ::pthread_kill(ward.thread_, SIGURG);
  if (taken < ward.longest_turn_ + time_to_obey || std::exchange(ward.reported_, true)) return;
  log(Level::alert, "a worker is stuck in {}, in compiled code or a blocking call, and cannot be interrupted",
      *ward.place_.load());
}

}  // namespace sluice::features::lua
