#include "redis/sentinels.hpp"

#include <algorithm>

#include "sluice/text.hpp"

namespace sluice::redis {
namespace {

constexpr Duration time_between_checks{1000};

std::optional<HostPort> address_in(const RedisResult& answer) {
  const std::optional<std::uint16_t> port = parse_integer<std::uint16_t>(answer.value()[1].text());
  if (!port) return std::nullopt;
  return HostPort{std::string{answer.value()[0].text()}, *port};
}

}  // namespace

Sentinels::Sentinel::Sentinel(Loop& loop, const Deployment& deployment, const Address& address)
    : dialer(loop, address.server),
      link(loop, time_to_open(deployment.settings),
           [this, &settings = deployment.settings] {
             return open_connection(dialer, settings, settings.sentinel_login);
           },
           {deployment.outages, "sentinel " + address.shown + " of " + deployment.subject(), Level::warn}) {}

Sentinels::Sentinels(Loop& loop, const Deployment& deployment, std::function<void()> on_moved)
    : loop_(loop),
      settings_(deployment.settings),
      on_moved_(std::move(on_moved)),
      question_{"SENTINEL", "get-master-addr-by-name", settings_.master} {
  for (const Address& address : settings_.addresses) sentinels_.emplace_back(loop, deployment, address);
  watcher_ = watch();
}

Task<Opened> Sentinels::open_primary() {
  const RedisWords role{"ROLE"};
  std::string failure;
  std::vector<HostPort> tried;
  for (Sentinel& sentinel : sentinels_) {
    const RedisResult answer = co_await sentinel.link.call(question_);
    const std::optional<HostPort> named = address_in(answer);
    if (!named && tried.empty()) {
      failure = answer.ok() ? "the sentinels do not know this master"
                            : "no sentinel answered: " + std::string{answer.failure()};
    }
    if (!named || std::ranges::count(tried, *named) > 0) continue;
    Dialer dialer{loop_, tried.emplace_back(*named)};
    Opened opened = co_await open_connection(dialer, settings_, settings_.login);
    if (opened.stream) {
      const RedisResult claimed = co_await ask(opened.stream, role, time_to_open(settings_));
      if (claimed.value()[0].text() == "master") {
        primary_ = named;
        co_return opened;
      }
      opened.failure = claimed.ok() ? "it is not a primary" : claimed.failure();
    }
    failure = named->text() + ": " + opened.failure;
  }
  co_return Opened{.failure = std::move(failure)};
}

Task<> Sentinels::watch() {
  while (true) {
    co_await sleep_for(loop_, time_between_checks);
    for (Sentinel& sentinel : sentinels_) {
      const RedisResult answer = co_await sentinel.link.call(question_);
      const std::optional<HostPort> named = address_in(answer);
      if (!named) continue;
      if (primary_ && named != primary_) on_moved_();
      break;
    }
  }
}

}  // namespace sluice::redis
