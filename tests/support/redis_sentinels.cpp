#include "support/redis_sentinels.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/text.hpp"

namespace sluice::test {

RedisSentinels::RedisSentinels(const std::string& password)
    : primary{{"--repl-diskless-sync-delay", "0"}},
      replica{{"--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", std::to_string(primary.port())}} {
  synchronise();
  for (int i = 0; i < 3; ++i) {
    const std::string name = fmt::format("{}.conf", i);
    folder_.write(name, fmt::format("sentinel monitor shop 127.0.0.1 {} 2\nsentinel down-after-milliseconds shop 1000\n"
                                    "sentinel failover-timeout shop 3000\n",
                                    primary.port()));
    std::vector<std::string> arguments{folder_.path(name), "--sentinel"};
    if (!password.empty()) arguments.insert(arguments.end(), {"--requirepass", password});
    sentinels.emplace_back(arguments);
  }
  const auto is_ready = [](const RedisServer& sentinel) {
    return contains(sentinel.command({"INFO", "sentinel"}).text, "slaves=1,sentinels=3");
  };
  if (!eventually([&] { return std::ranges::all_of(sentinels, is_ready); })) {
    throw std::runtime_error{"the sentinels did not find each other"};
  }
}

std::string RedisSentinels::block(std::string_view settings) const {
  return fmt::format("redis main {{ sentinel shop {} {} {}; {} }}\n", sentinels[0].address(), sentinels[1].address(),
                     sentinels[2].address(), settings);
}

void RedisSentinels::synchronise() const {
  RedisClient client = primary.client();
  const auto caught_up = [&] {
    client.command({"DEL", "marker"});
    client.command({"SET", "marker", "", "PX", "1"});
    return client.command({"WAIT", "1", "100"}).number() == 1;
  };
  if (!eventually(caught_up)) throw std::runtime_error{"the replica did not catch up"};
}

}  // namespace sluice::test
