#pragma once

#include <list>

#include "sluice/net/loop.hpp"

namespace sluice {

// A counting semaphore for the tasks of one loop. Waiters are served in the order of their arrival.
class Semaphore {
 public:
  // Waits for a permit, and holds it until this object is destroyed. Destroy it promptly after a timeout, because it
  // keeps its place in the queue.
  class Permit {
   public:
    Permit(Semaphore& semaphore, Duration timeout);
    Permit(const Permit&) = delete;
    ~Permit();

    Pending<bool> acquired;  // The value is false if the wait timed out.

   private:
    Semaphore& semaphore_;
    bool is_acquired_ = false;
    std::list<Permit*>::iterator position_;
    Completion<bool> completion_{acquired};
    Timer timer_;
  };

  Semaphore(Loop& loop, std::size_t permits) : loop_(loop), available_(permits) {}

 private:
  Loop& loop_;
  std::size_t available_;
  std::list<Permit*> queue_;
};

}  // namespace sluice
