#include "upstream/selectors.hpp"

#include <algorithm>
#include <random>

#include <boost/endian/arithmetic.hpp>

#include "sluice/base/crypto.hpp"

namespace sluice::upstream {
namespace {

using Method = GroupSettings::Method;

constexpr int most_rehashes = 20;
constexpr int points_per_weight = 160;

// Weighted round robin, and `least_conn`. The other methods fall back on it.
class RoundRobin : public PeerSelector {
 public:
  explicit RoundRobin(const Group& group) : group_(group), credit_(group.servers.size()) {}

  std::optional<std::size_t> choose(std::string_view /*key*/, Tried tried) override {
    const std::optional<std::size_t> chosen = in_turn(false, tried);
    return chosen ? chosen : in_turn(true, tried);
  }

 protected:
  bool may_use(std::size_t server, Tried tried) const {
    return group_.servers[server].usable() && std::ranges::count(tried, server) == 0;
  }

  double load_of(std::size_t server) const {
    return static_cast<double>(group_.servers[server].active()) / group_.settings.servers[server].weight;
  }

  const Group& group_;

 private:
  // This is nginx's smooth weighted round robin. Each candidate's credit grows by its weight, and the candidate with
  // the most credit is chosen and loses the total weight.
  std::optional<std::size_t> in_turn(bool backups, Tried tried) {
    const auto& servers = group_.settings.servers;
    const auto is_candidate = [&](std::size_t i) { return servers[i].backup == backups && may_use(i, tried); };

    const bool by_load = group_.settings.method == Method::least_conn;
    std::optional<std::size_t> chosen;
    for (std::size_t i = 0; by_load && i < servers.size(); ++i) {
      if (is_candidate(i) && (!chosen || load_of(i) < load_of(*chosen))) chosen = i;
    }
    const double least_load = chosen ? load_of(*chosen) : 0;
    std::int64_t total = 0;
    for (std::size_t i = 0; i < servers.size(); ++i) {
      if (!is_candidate(i) || (by_load && load_of(i) > least_load)) continue;
      credit_[i] += servers[i].weight;
      if (total == 0 || credit_[i] > credit_[*chosen]) chosen = i;
      total += servers[i].weight;
    }
    if (chosen) credit_[*chosen] -= total;
    return chosen;
  }

  std::vector<std::int64_t> credit_;
};

// The selector for `random`, and for `random two`, which takes the less busy of two draws.
class Random final : public RoundRobin {
 public:
  using RoundRobin::RoundRobin;

  std::optional<std::size_t> choose(std::string_view key, Tried tried) override {
    const std::optional<std::size_t> first = draw(tried, std::nullopt);
    if (!first) return RoundRobin::choose(key, tried);
    const std::optional<std::size_t> second =
        group_.settings.method == Method::random_two ? draw(tried, first) : std::nullopt;
    return second && load_of(*second) < load_of(*first) ? second : first;
  }

 private:
  std::optional<std::size_t> draw(Tried tried, std::optional<std::size_t> except) {
    std::optional<std::size_t> chosen;
    int total = 0;
    for (std::size_t i = 0; i < group_.servers.size(); ++i) {
      const GroupSettings::Server& server = group_.settings.servers[i];
      if (server.backup || i == except || !may_use(i, tried)) continue;
      total += server.weight;
      if (std::uniform_int_distribution{1, total}(random_) <= server.weight) chosen = i;
    }
    return chosen;
  }

  std::minstd_rand random_{std::random_device{}()};
};

// The selector for `hash` and `ip_hash`.
class Hash final : public RoundRobin {
 public:
  using RoundRobin::RoundRobin;

  std::optional<std::size_t> choose(std::string_view key, Tried tried) override {
    const bool is_consistent = group_.settings.method == Method::consistent_hash;
    std::optional<std::size_t> chosen;
    if (!key.empty()) chosen = is_consistent ? on_ring(key, tried) : by_remainder(key, tried);
    return chosen ? chosen : RoundRobin::choose(key, tried);
  }

 private:
  std::optional<std::size_t> by_remainder(std::string_view key, Tried tried) const {
    const auto& servers = group_.settings.servers;
    std::int64_t total = 0;
    for (const auto& server : servers) total += server.backup ? 0 : server.weight;
    const bool by_address = group_.settings.method == Method::ip_hash;
    std::int64_t hash = by_address ? 89 : 0;
    for (int rehash = 0; rehash <= most_rehashes; ++rehash) {
      if (by_address) {
        for (const char byte : key) hash = (hash * 113 + static_cast<unsigned char>(byte)) % 6271;
      } else {
        hash += (crc32(rehash == 0 ? key : std::to_string(rehash).append(key)) >> 16) & 0x7fff;
      }
      std::size_t server = 0;
      for (std::int64_t left = hash % total; servers[server].backup || (left -= servers[server].weight) >= 0;) ++server;
      if (may_use(server, tried)) return server;
    }
    return std::nullopt;
  }

  std::optional<std::size_t> on_ring(std::string_view key, Tried tried) const {
    const std::vector<Group::Point>& ring = group_.ring;
    const auto first = std::ranges::lower_bound(ring, crc32(key), {}, &Group::Point::hash) - ring.begin();
    for (int step = 0; step <= most_rehashes; ++step) {
      const std::size_t server = ring[(first + step) % ring.size()].server;
      if (may_use(server, tried)) return server;
    }
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<PeerSelector> make_selector(const Group& group) {
  const Method method = group.settings.method;
  if (method == Method::round_robin || method == Method::least_conn) return std::make_unique<RoundRobin>(group);
  if (method == Method::random || method == Method::random_two) return std::make_unique<Random>(group);
  return std::make_unique<Hash>(group);
}

// A server's points depend only on its address as written, so adding or removing another server does not move them.
std::vector<Group::Point> make_ring(const GroupSettings& settings) {
  std::vector<Group::Point> ring;
  for (std::uint32_t index = 0; index < settings.servers.size(); ++index) {
    const GroupSettings::Server& server = settings.servers[index];
    if (server.backup) continue;
    const std::string written = server.secret ? server.address.text() : server.shown;
    std::string_view host = written;
    std::string_view port;
    if (host.starts_with("unix:")) {
      host.remove_prefix(5);
    } else if (const std::size_t colon = host.find_last_not_of("0123456789");
               colon != std::string::npos && host[colon] == ':') {
      port = host.substr(colon + 1);
      host = host.substr(0, colon);
    }
    const std::string name = std::string{host} + '\0' + std::string{port};
    boost::endian::little_uint32_t hash = 0;
    for (int point = 0; point < points_per_weight * server.weight; ++point) {
      hash = crc32(name + std::string{reinterpret_cast<const char*>(hash.data()), sizeof hash});
      ring.push_back({hash, index});
    }
  }
  std::ranges::sort(ring, {}, &Group::Point::hash);
  return ring;
}

}  // namespace sluice::upstream
