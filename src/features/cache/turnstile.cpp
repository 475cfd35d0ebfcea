#include "features/cache/turnstile.hpp"

namespace sluice::features::cache {

Turnstile::Pass::Pass(Turnstile& turnstile, Duration timeout)
    : turnstile_(turnstile),
      is_inside_(turnstile.room_ > 0),
      timer_(turnstile.loop_, [this] { decision_.complete(is_inside_); }) {
  if (is_inside_) {
    --turnstile.room_;
    decision_.complete(true);
  } else {
    place_ = turnstile.queue_.insert(turnstile.queue_.end(), this);
    timer_.set(timeout);
  }
}

Turnstile::Pass::~Pass() {
  std::list<Pass*>& queue = turnstile_.queue_;
  if (!is_inside_) {
    queue.erase(place_);
  } else if (queue.empty()) {
    ++turnstile_.room_;
  } else {
    // By its timer, so that it does not run inside this destructor.
    queue.front()->is_inside_ = true;
    queue.front()->timer_.set(Duration{0});
    queue.pop_front();
  }
}

}  // namespace sluice::features::cache
