#include "sluice/net/semaphore.hpp"

namespace sluice {

Semaphore::Permit::Permit(Semaphore& semaphore, Duration timeout)
    : semaphore_(semaphore),
      is_acquired_(semaphore.available_ > 0),
      timer_(semaphore.loop_, [this] { completion_.complete(is_acquired_); }) {
  if (is_acquired_) {
    --semaphore.available_;
    completion_.complete(true);
  } else {
    position_ = semaphore.queue_.insert(semaphore.queue_.end(), this);
    timer_.set(timeout);
  }
}

Semaphore::Permit::~Permit() {
  std::list<Permit*>& queue = semaphore_.queue_;
  if (!is_acquired_) {
    queue.erase(position_);
  } else if (queue.empty()) {
    ++semaphore_.available_;
  } else {
    // The next waiter is woken by its timer, so that its task does not run inside this destructor.
    queue.front()->is_acquired_ = true;
    queue.front()->timer_.set(Duration{0});
    queue.pop_front();
  }
}

}  // namespace sluice
