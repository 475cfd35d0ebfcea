#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "redis/settings.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::redis {

inline constexpr std::string_view private_name = "private";

// Which Redis held each kind of lasting data when a configuration last started, as the data folder records it. It
// catches a change that moves a feature to another Redis by accident, such as adding a first `redis` block.
class Placements {
 public:
  explicit Placements(std::filesystem::path data_folder) : folder_(std::move(data_folder)) {}

  // Notes that a block keeps its data in this Redis. Fails if that is by default, and the data is in another.
  void place(Stored what, const Settings& redis, const Directive& block);
  void save() const;

 private:
  // By kind of data, each Redis's name with a digest of where it is.
  using Record = std::map<std::string, std::map<std::string, std::string>>;

  const Record& saved();

  std::filesystem::path folder_;
  std::optional<Record> saved_;
  Record wanted_;
  std::set<std::string> checked_;
};

}  // namespace sluice::redis
