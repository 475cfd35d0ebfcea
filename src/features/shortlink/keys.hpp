#pragma once

#include <array>
#include <string>
#include <string_view>

#include "sluice/base/crypto.hpp"

namespace sluice::features::shortlink {

// The names of the Redis keys (format 1). Links are partitioned by code, and each partition has its own hash tag. Redis
// Cluster therefore spreads links over its nodes, while one script can still change a link and its indexes.
class Keys {
 public:
  static constexpr std::size_t partitions = 16;

  explicit Keys(const std::string& prefix) : start_(prefix + "link:1:") {
    for (std::size_t i = 0; i < partitions; ++i) partition_starts_[i] = start_ + "{links-" + std::to_string(i) + "}:";
  }

  static std::size_t partition_of(std::string_view code) { return crc32(code) % partitions; }

  std::string link(std::string_view code) const { return of(partition_of(code), "l:", code); }
  std::string statistics(std::string_view code) const { return of(partition_of(code), "s:", code); }
  std::string visits(std::string_view code) const { return of(partition_of(code), "v:", code); }

  std::string index(std::size_t partition) const { return of(partition, "index"); }
  std::string targets(std::size_t partition) const { return of(partition, "targets"); }
  std::string expiries(std::size_t partition) const { return of(partition, "expiries"); }
  std::string writer(std::size_t partition, std::string_view name) const { return of(partition, "writer:", name); }

  std::string codes() const { return start_ + "codes"; }
  std::string reuse_reservation(std::string_view digest) const { return start_ + "reuse:" + std::string{digest}; }

  std::string imported_row(std::string_view digest) const { return start_ + "row:" + std::string{digest}; }
  std::string guesses(std::string_view digest) const { return start_ + "guesses:" + std::string{digest}; }

 private:
  std::string of(std::size_t partition, std::string_view kind, std::string_view name = "") const {
    std::string key;
    key.reserve(partition_starts_[partition].size() + kind.size() + name.size());
    key.append(partition_starts_[partition]).append(kind).append(name);
    return key;
  }

  std::string start_;
  std::array<std::string, partitions> partition_starts_;
};

}  // namespace sluice::features::shortlink
