#pragma once

#include <list>

#include "sluice/net/loop.hpp"

namespace sluice::features::cache {

// Lets so many tasks through at a time, in the order of their coming.
class Turnstile {
 public:
  // A place in the queue, and then inside.
  class Pass {
   public:
    Pass(Turnstile& turnstile, Duration timeout);
    Pass(const Pass&) = delete;
    ~Pass();

    Pending<bool> admission;  // false if the time ran out

   private:
    Turnstile& turnstile_;
    bool is_inside_ = false;
    std::list<Pass*>::iterator place_;
    Completion<bool> decision_{admission};
    Timer timer_;
  };

  Turnstile(Loop& loop, std::size_t room) : loop_(loop), room_(room) {}

 private:
  Loop& loop_;
  std::size_t room_;
  std::list<Pass*> queue_;
};

}  // namespace sluice::features::cache
