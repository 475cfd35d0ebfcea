#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "features/proxy/upstream.hpp"

namespace sluice::features::proxy {

// Chooses among an upstream's servers for one worker. A key goes where nginx would send it, so that the two can run
// side by side during a move.
class Balancer {
 public:
  using Tried = std::span<const std::size_t>;

  explicit Balancer(const Upstream& upstream) : upstream_(upstream), credit_(upstream.servers.size()) {}

  // `key` is the text of `hash`, or the bytes of the client's address. Absent if no server is left.
  std::optional<std::size_t> choose(std::string_view key, Tried tried);

 private:
  bool may_use(std::size_t server, Tried tried) const;
  std::optional<std::size_t> in_turn(bool backups, Tried tried);
  std::optional<std::size_t> by_hash(std::string_view key, Tried tried) const;
  std::optional<std::size_t> on_ring(std::string_view key, Tried tried) const;

  const Upstream& upstream_;
  std::vector<std::int64_t> credit_;
};

std::vector<Upstream::Point> make_ring(const UpstreamSettings& settings);

}  // namespace sluice::features::proxy
