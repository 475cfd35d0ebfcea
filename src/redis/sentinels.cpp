#include "redis/sentinels.hpp"

#include <algorithm>
#include <array>

#include "sluice/base/text.hpp"

namespace sluice::redis {
namespace {

constexpr Duration time_between_checks{1000};

std::optional<HostPort> address_in(const RedisResult& answer) {
  const std::optional<std::uint16_t> port = parse_integer<std::uint16_t>(answer.value()[1].text());
  if (!port) return std::nullopt;
  return HostPort{std::string{answer.value()[0].text()}, *port};
}

std::string_view field_of(RedisValue fields, std::string_view name) {
  for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i].text() == name) return fields[i + 1].text();
  }
  return "";
}

// A failover lasts until every replica follows the new primary, but that primary is usable as soon as it is promoted.
bool is_failing_over(RedisValue primary) {
  const std::string_view state = field_of(primary, "failover-state");
  return !state.empty() && state != "reconf_slaves";
}

// Counts the replicas that pass the tests by which a sentinel picks the next primary.
std::int64_t count_promotable(RedisValue replicas, const HostPort& primary) {
  constexpr std::int64_t longest_silence_ms = 5000;
  std::int64_t count = 0;
  for (std::size_t i = 0; i < replicas.size(); ++i) {
    const auto number = [&](std::string_view name) { return parse_integer(field_of(replicas[i], name)).value_or(0); };
    const bool is_running =
        field_of(replicas[i], "flags") == "slave" && number("last-ok-ping-reply") <= longest_silence_ms;
    const bool is_recent = number("master-link-down-time") <= 10 * number("down-after-milliseconds");
    // Just after a failover, the old primary is listed as a replica although it does not replicate yet.
    const bool follows = field_of(replicas[i], "role-reported") == "slave" && number("master-port") == primary.port;
    if (is_running && is_recent && follows && number("slave-priority") != 0) ++count;
  }
  return count;
}

}  // namespace

Sentinels::Sentinel::Sentinel(Loop& loop, const Deployment& deployment, const Address& address)
    : dialer(loop, address.server),
      connection(loop, connect_timeout(deployment.settings),
                 [this, &settings = deployment.settings] {
                   return open_connection(dialer, settings, settings.sentinel_login);
                 },
                 {deployment.outages, "sentinel " + address.shown + " of " + deployment.subject(), Level::warn}) {}

Sentinels::Sentinels(Loop& loop, const Deployment& deployment, std::function<void()> on_moved)
    : loop_(loop),
      settings_(deployment.settings),
      alerts_(deployment.alerts),
      on_moved_(std::move(on_moved)),
      address_query_{"SENTINEL", "get-master-addr-by-name", settings_.master} {
  for (const Address& address : settings_.addresses) sentinels_.emplace_back(loop, deployment, address);
  watcher_ = watch();
}

Task<ConnectResult> Sentinels::open_primary() {
  const RedisWords role{"ROLE"};
  std::string failure;
  std::vector<HostPort> tried;
  for (Sentinel& sentinel : sentinels_) {
    const RedisResult answer = co_await sentinel.connection.call(address_query_);
    const std::optional<HostPort> named = address_in(answer);
    if (!named && tried.empty()) {
      failure = answer.ok() ? "the sentinels do not know this master"
                            : "no sentinel answered: " + std::string{answer.failure()};
    }
    if (!named || std::ranges::count(tried, *named) > 0) continue;
    Dialer dialer{loop_, tried.emplace_back(*named)};
    ConnectResult opened = co_await open_connection(dialer, settings_, settings_.login);
    if (opened.stream) {
      const RedisResult role_reply = co_await round_trip(opened.stream, role, connect_timeout(settings_));
      if (role_reply.value()[0].text() == "master") {
        const std::optional<HostPort> before = std::exchange(primary_, named);
        if (before && before != named) {
          former_primary_ = before;
          alerts_.log_primary_change(before->text(), named->text());
          // Other connections may still lead to the old primary.
          on_moved_();
        }
        co_return opened;
      }
      opened.failure = role_reply.ok() ? "it is not a primary" : role_reply.failure();
    }
    failure = named->text() + ": " + opened.failure;
  }
  co_return ConnectResult{.failure = std::move(failure)};
}

Task<PrimaryStatus> Sentinels::query_primary_status() {
  const RedisWords about_primary{"SENTINEL", "master", settings_.master};
  const RedisWords about_replicas{"SENTINEL", "replicas", settings_.master};
  std::vector<std::array<Task<RedisResult>, 3>> calls;
  calls.reserve(sentinels_.size());
  for (Sentinel& sentinel : sentinels_) {
    calls.push_back({sentinel.connection.call(address_query_), sentinel.connection.call(about_primary),
                     sentinel.connection.call(about_replicas)});
  }
  std::size_t agreeing = 0;
  std::int64_t promotable = 0;
  for (const auto& to_one : calls) {
    const RedisResult address = co_await to_one[0];
    const RedisResult primary = co_await to_one[1];
    const RedisResult replicas = co_await to_one[2];
    const std::optional<HostPort> named = address_in(address);
    if (!named) continue;
    if (is_failing_over(primary.value())) co_return PrimaryStatus{PrimaryStatus::Verdict::denied};
    // Just after a failover, some sentinels still name the former primary.
    if (named != primary_ && named != former_primary_) co_return PrimaryStatus{PrimaryStatus::Verdict::denied};
    if (named != primary_) continue;
    ++agreeing;
    promotable = std::max(promotable, count_promotable(replicas.value(), *named));
  }
  const bool most_agree = 2 * agreeing > sentinels_.size();
  co_return PrimaryStatus{most_agree ? PrimaryStatus::Verdict::confirmed : PrimaryStatus::Verdict::unconfirmed,
                          promotable};
}

Task<> Sentinels::watch() {
  while (true) {
    co_await sleep_for(loop_, time_between_checks);
    for (Sentinel& sentinel : sentinels_) {
      const RedisResult answer = co_await sentinel.connection.call(address_query_);
      const std::optional<HostPort> named = address_in(answer);
      if (!named) continue;
      if (primary_ && named != primary_) on_moved_();
      break;
    }
  }
}

}  // namespace sluice::redis
