#pragma once

#include <functional>
#include <memory>
#include <string>

#include "redis/client.hpp"

namespace sluice::redis {

// Listens to one channel on a connection of its own, and knows how fresh its knowledge is.
class Subscription {
 public:
  // `on_gap` is called as each subscription begins, since messages before it were missed.
  Subscription(Loop& loop, Client& client, std::string channel, std::function<void(std::string_view)> on_message,
               std::function<void()> on_gap);

  // Whether everything that was published more than a second ago has been delivered.
  bool current(Instant now) const { return now < current_until_ && moves_ == client_.moves(); }

 private:
  Task<> keep_subscribed();
  Task<> listen(Stream& stream);

  Loop& loop_;
  Client& client_;
  std::string channel_;
  std::function<void(std::string_view)> on_message_;
  std::function<void()> on_gap_;
  OutageLog::Witness witness_;
  Instant current_until_;
  std::uint64_t moves_ = 0;  // a primary that has been replaced still answers pings, and hears nothing
  Task<> keeper_;
};

}  // namespace sluice::redis
