#pragma once

#include <list>

#include "sluice/exchange.hpp"

namespace sluice::features::lua {

// Lets a script outlive its client for its first seconds, so that a few steps which belong together are not parted.
// After that, the client's leaving ends it. One timer serves all of a worker's scripts.
class Departures {
  struct Entry {
    Instant deadline;
    Exchange* exchange;  // null once its time is up
  };

 public:
  class Grace {
   public:
    Grace(Departures& departures, Exchange& exchange);
    Grace(const Grace&) = delete;
    ~Grace();

   private:
    Departures& departures_;
    std::list<Entry>::iterator entry_;
  };

  explicit Departures(Loop& loop) : timer_(loop, [this] { expire(); }) {}

 private:
  void expire();

  std::list<Entry> running_;  // by deadline
  std::list<Entry> expired_;
  bool is_set_ = false;
  Timer timer_;
};

}  // namespace sluice::features::lua
