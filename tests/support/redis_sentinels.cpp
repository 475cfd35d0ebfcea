#include "support/redis_sentinels.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/text.hpp"

namespace sluice::test {

RedisSentinels::RedisSentinels(const std::string& password, int replicas)
    : primary{{"--repl-diskless-sync-delay", "0"}},
      replica{{"--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", std::to_string(primary.port())}} {
  for (int i = 1; i < replicas; ++i) {
    more_replicas.emplace_back(std::vector<std::string>{"--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1",
                                                        std::to_string(primary.port())});
  }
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
  const auto is_ready = [replicas](const RedisServer& sentinel) {
    return contains(sentinel.command({"INFO", "sentinel"}).text, fmt::format("slaves={},sentinels=3", replicas));
  };
  if (!eventually([&] { return std::ranges::all_of(sentinels, is_ready); })) {
    throw std::runtime_error{"the sentinels did not find each other"};
  }
}

std::string RedisSentinels::block(std::string_view settings) const {
  return fmt::format("redis main {{ sentinel shop {} {} {}; {} }}\n", sentinels[0].address(), sentinels[1].address(),
                     sentinels[2].address(), settings);
}

void RedisSentinels::fail_over() const {
  const auto named_by = [](const RedisServer& sentinel) {
    return sentinel.command({"SENTINEL", "get-master-addr-by-name", "shop"}).items.at(1).text;
  };
  const std::string before = named_by(sentinels.back());
  const bool is_done =
      eventually([&] {
        return sentinels.back().client().try_command({"SENTINEL", "FAILOVER", "shop"}).type == '+';
      }) &&
      eventually([&] {
        return std::ranges::none_of(sentinels, [&](const RedisServer& one) { return named_by(one) == before; });
      });
  if (!is_done) throw std::runtime_error{"the sentinels did not fail over"};
}

void RedisSentinels::synchronise() const {
  const long long replicas = 1 + std::ssize(more_replicas);
  RedisClient client = primary.client();
  const auto caught_up = [&] {
    client.command({"DEL", "marker"});
    client.command({"SET", "marker", "", "PX", "1"});
    return client.command({"WAIT", std::to_string(replicas), "100"}).number() == replicas;
  };
  if (!eventually(caught_up)) throw std::runtime_error{"the replica did not catch up"};
}

}  // namespace sluice::test
