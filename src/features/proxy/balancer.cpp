#include "features/proxy/balancer.hpp"

#include <algorithm>

#include <boost/endian/arithmetic.hpp>

#include "sluice/base/crypto.hpp"

namespace sluice::features::proxy {
namespace {

using Method = UpstreamSettings::Method;

constexpr int most_rehashes = 20;
constexpr int points_per_weight = 160;

}  // namespace

std::optional<std::size_t> Balancer::choose(std::string_view key, Tried tried) {
  const Method method = upstream_.settings.method;
  std::optional<std::size_t> chosen;
  if (!key.empty()) chosen = method == Method::consistent_hash ? on_ring(key, tried) : by_hash(key, tried);
  if (!chosen) chosen = in_turn(false, tried);
  return chosen ? chosen : in_turn(true, tried);
}

bool Balancer::may_use(std::size_t server, Tried tried) const {
  return upstream_.servers[server].usable() && std::ranges::count(tried, server) == 0;
}

// Each candidate earns its weight, and the richest is chosen and pays for all, which spreads its turns evenly.
std::optional<std::size_t> Balancer::in_turn(bool backups, Tried tried) {
  const auto& servers = upstream_.settings.servers;
  const auto is_candidate = [&](std::size_t i) { return servers[i].backup == backups && may_use(i, tried); };
  const auto load = [&](std::size_t i) {
    return static_cast<double>(upstream_.servers[i].active()) / servers[i].weight;
  };
  const bool by_load = upstream_.settings.method == Method::least_conn;
  std::optional<std::size_t> chosen;
  for (std::size_t i = 0; by_load && i < servers.size(); ++i) {
    if (is_candidate(i) && (!chosen || load(i) < load(*chosen))) chosen = i;
  }
  const double least_load = chosen ? load(*chosen) : 0;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < servers.size(); ++i) {
    if (!is_candidate(i) || (by_load && load(i) > least_load)) continue;
    credit_[i] += servers[i].weight;
    if (total == 0 || credit_[i] > credit_[*chosen]) chosen = i;
    total += servers[i].weight;
  }
  if (chosen) credit_[*chosen] -= total;
  return chosen;
}

std::optional<std::size_t> Balancer::by_hash(std::string_view key, Tried tried) const {
  const auto& servers = upstream_.settings.servers;
  std::int64_t total = 0;
  for (const auto& server : servers) total += server.backup ? 0 : server.weight;
  const bool by_address = upstream_.settings.method == Method::ip_hash;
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

std::optional<std::size_t> Balancer::on_ring(std::string_view key, Tried tried) const {
  const std::vector<Upstream::Point>& ring = upstream_.ring;
  const auto first = std::ranges::lower_bound(ring, crc32(key), {}, &Upstream::Point::hash) - ring.begin();
  for (int step = 0; step <= most_rehashes; ++step) {
    const std::size_t server = ring[(first + step) % ring.size()].server;
    if (may_use(server, tried)) return server;
  }
  return std::nullopt;
}

// A server's points follow from its address as it is written, so adding or removing another moves none of them.
std::vector<Upstream::Point> make_ring(const UpstreamSettings& settings) {
  std::vector<Upstream::Point> ring;
  for (std::uint32_t index = 0; index < settings.servers.size(); ++index) {
    const UpstreamSettings::Server& server = settings.servers[index];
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
  std::ranges::sort(ring, {}, &Upstream::Point::hash);
  return ring;
}

}  // namespace sluice::features::proxy
