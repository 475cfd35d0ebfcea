#pragma once

#include <functional>
#include <memory>
#include <string>

#include "redis/client.hpp"

namespace sluice::redis {

// Subscribes to one channel on a dedicated connection, and pings Redis to prove that no message has been missed.
class Subscription {
 public:
  // `on_gap` is called whenever a subscription begins, because earlier messages may have been missed.
  Subscription(Loop& loop, Client& client, std::string channel, std::function<void(std::string_view)> on_message,
               std::function<void()> on_gap);

  // Returns true if every message that was published more than a second ago has been delivered.
  bool current(Instant now) const { return now < current_until_ && primary_changes_ == client_.primary_changes(); }

 private:
  Task<> keep_subscribed();
  Task<> listen(Stream& stream);

  Loop& loop_;
  Client& client_;
  std::string channel_;
  std::function<void(std::string_view)> on_message_;
  std::function<void()> on_gap_;
  OutageLog::Reporter reporter_;
  Instant current_until_;
  // A replaced primary still answers pings but gets no messages, so a change of primary ends the subscription.
  std::uint64_t primary_changes_ = 0;
  Task<> subscribe_task_;
};

}  // namespace sluice::redis
