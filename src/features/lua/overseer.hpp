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

// A thread that interrupts Lua which has run too long without waiting. Compiled code heeds no interruption, and for
// that it can only raise an alert.
class Overseer {
 public:
  static constexpr const char* overdue_message = "the script ran for longer than lua_max_run_time without waiting";

  // One Lua state, while it lasts. A turn is one unbroken stretch of running it.
  class Ward {
   public:
    Ward(Overseer& overseer, lua_State* state, Duration longest_turn);
    Ward(const Ward&) = delete;
    ~Ward();

    // `place` names the script, and must last as long as this does.
    void begin_turn(const std::string& place);
    void end_turn();
    bool is_overdue() const {
      return overdue_turn_.load(std::memory_order_relaxed) == turn_.load(std::memory_order_relaxed);
    }

   private:
    friend class Overseer;

    Overseer& overseer_;
    lua_State* state_;
    Duration longest_turn_;
    Ward* outer_ = nullptr;
    std::atomic<std::uint64_t> turn_ = 2;  // odd during a turn
    std::atomic<std::uint64_t> overdue_turn_ = 0;
    std::atomic<const std::string*> place_ = nullptr;
    std::atomic<pthread_t> thread_{};
    // The overseer's own notes.
    std::uint64_t seen_turn_ = 0;
    Instant seen_at_;
    bool reported_ = false;
  };

  Overseer();
  ~Overseer();

 private:
  static void interrupt(int signal);
  static void look_at(Ward& ward);

  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::list<Ward*> wards_;
  std::thread thread_;
};

}  // namespace sluice::features::lua
