#include "redis/subscription.hpp"

#include "redis/resp.hpp"

namespace sluice::redis {
namespace {

// Redis answers in order, so a pong proves that every message published before its ping has arrived.
constexpr Duration time_between_pings{400};
constexpr Duration current_after_ping{1000};
constexpr Duration pause_after_failure{250};
constexpr Duration pause_after_refusal{2000};

}  // namespace

Subscription::Subscription(Loop& loop, Client& client, std::string channel,
                           std::function<void(std::string_view)> on_message, std::function<void()> on_gap)
    : loop_(loop),
      client_(client),
      channel_(std::move(channel)),
      on_message_(std::move(on_message)),
      on_gap_(std::move(on_gap)),
      reporter_(client.deployment().outages, "the near cache of " + client.deployment().subject(), Level::warn),
      subscribe_task_(keep_subscribed()) {}

Task<> Subscription::keep_subscribed() {
  while (true) {
    primary_changes_ = client_.primary_changes();
    ConnectResult opened = co_await client_.open_dedicated();
    if (opened.stream) co_await listen(opened.stream);
    opened.stream.close();
    current_until_ = {};
    co_await sleep_for(loop_, pause_after_failure);
  }
}

Task<> Subscription::listen(Stream& stream) {
  const Duration timeout = connect_timeout(client_.settings());
  std::string request;
  append_command(request, {"SUBSCRIBE", channel_});
  ReplyReader reader;
  Buffer input;
  for (bool subscribed = false;; subscribed = true) {
    const Instant asked = Clock::now();
    Io result = co_await stream.write(request, {}, timeout);
    for (bool answered = false; result == Io::ok;) {
      const Instant until = asked + (answered ? time_between_pings : timeout);
      result = co_await stream.read(input, 16 * 1024, time_until(until));
      reader.feed(input.text());
      input.consume(input.text().size());
      while (const std::optional<RedisResult> reply = reader.next()) {
        if (!reply->ok()) {
          reporter_.report_failure(reply->failure());
          co_await sleep_for(loop_, pause_after_refusal);
          co_return;
        }
        if (reply->value()[0].text() == "message") {
          on_message_(reply->value()[2].text());
          continue;
        }
        if (!subscribed) on_gap_();
        answered = true;
        current_until_ = asked + current_after_ping;
        reporter_.report_success();
      }
      if (!reader.fault().empty() || (result != Io::ok && (result != Io::timed_out || !answered))) co_return;
      if (answered && Clock::now() >= asked + time_between_pings) result = Io::timed_out;
    }
    if (result != Io::timed_out || primary_changes_ != client_.primary_changes()) co_return;
    request.clear();
    append_command(request, {"PING"});
  }
}

}  // namespace sluice::redis
