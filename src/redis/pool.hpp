#pragma once

#include <algorithm>
#include <deque>

#include "redis/link.hpp"

namespace sluice::redis {

// One worker's connections to one server, which take turns.
class Pool {
 public:
  Pool(Loop& loop, const Settings& settings, const Open& open, const std::shared_ptr<OutageLog>& log,
       const std::string& subject) {
    while (links_.size() < settings.connections) {
      links_.emplace_back(loop, settings.timeout, open, OutageLog::Witness{log, subject});
    }
  }

  bool available() const { return std::ranges::any_of(links_, &Link::available); }
  const std::string& failure() const { return links_.front().failure(); }

  Task<RedisResult> call(const RedisWords& command, bool asking = false) {
    for (std::size_t tried = 0; tried < links_.size(); ++tried) {
      turn_ = (turn_ + 1) % links_.size();
      if (links_[turn_].available()) break;
    }
    return links_[turn_].call(command, asking);
  }

  void reconnect() {
    for (Link& link : links_) link.reconnect();
  }

 private:
  std::deque<Link> links_;
  std::size_t turn_ = 0;
};

}  // namespace sluice::redis
