#pragma once

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>

#include "sluice/net/loop.hpp"

struct lua_State;

namespace sluice::features::lua {

// A thread that enforces lua_max_run_time by interrupting Lua that runs too long without yielding. JIT-compiled code
// cannot be interrupted, so the watchdog only logs an alert about such code.
class Watchdog {
 public:
  static constexpr const char* overdue_message = "the script ran for longer than lua_max_run_time without waiting";

  // Registers one Lua VM with the watchdog. A time slice is one unbroken stretch of running that VM.
  class WatchedVm {
   public:
    // A VM that runs no script needs no watchdog.
    WatchedVm(Watchdog* watchdog, lua_State* state, Duration max_run_time);
    WatchedVm(const WatchedVm&) = delete;
    ~WatchedVm();

    // `label` names the script, and must outlive this object.
    void begin_slice(const std::string& label);
    void end_slice();
    bool is_overdue() const {
      return overdue_slice_.load(std::memory_order_relaxed) == slice_.load(std::memory_order_relaxed);
    }

   private:
    friend class Watchdog;

    Watchdog* watchdog_;
    lua_State* state_;
    Duration max_run_time_;
    WatchedVm* outer_ = nullptr;
    std::atomic<std::uint64_t> slice_ = 2;  // The counter is odd while Lua is running.
    std::atomic<std::uint64_t> overdue_slice_ = 0;
    std::atomic<const std::string*> label_ = nullptr;
    std::atomic<pthread_t> thread_{};
    // Only the watchdog's thread uses the fields below.
    std::uint64_t seen_slice_ = 0;
    Instant seen_at_;
    bool reported_ = false;
  };

  Watchdog();
  ~Watchdog();

 private:
  static void interrupt(int signal);
  static void check(WatchedVm& vm);

  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::list<WatchedVm*> vms_;
  std::thread thread_;
};

}  // namespace sluice::features::lua
