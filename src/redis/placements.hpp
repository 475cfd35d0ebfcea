#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "redis/settings.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::redis {

inline constexpr std::string_view private_name = "private";

// Records in the data folder which Redis holds each kind of persistent data. The record catches a configuration change
// that moves a feature to another Redis by accident, such as adding the first `redis` block.
class Placements {
 public:
  explicit Placements(std::filesystem::path data_folder) : folder_(std::move(data_folder)) {}

  // Records that a block keeps its data in this Redis. Fails if the block has no redis_use and its data is elsewhere.
  void place(Stored what, const Settings& redis, const Directive& block);
  void save() const;

 private:
  // Maps a kind of data to the name and location digest of each Redis that holds it.
  using Record = std::map<std::string, std::map<std::string, std::string>>;

  const Record& saved();

  std::filesystem::path folder_;
  std::optional<Record> saved_;
  Record wanted_;
  std::set<std::string> checked_;
};

}  // namespace sluice::redis
