#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/consumers/api_key.hpp"
#include "features/consumers/consumer.hpp"
#include "sluice/redis/near_cache.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice::features::consumers {

// One worker's access to the consumers in Redis. Every result is absent if Redis failed.
class ConsumerStore {
 public:
  using Found = std::optional<Consumer>;

  struct Page {
    std::vector<Consumer> consumers;
    bool has_more = false;
    std::int64_t total = 0;
  };

  ConsumerStore(std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near)
      : redis_(std::move(redis)), near_(std::move(near)) {}

  NearCache& near() const { return *near_; }

  Task<std::optional<Found>> find(std::string name);
  Task<std::optional<Found>> find_owner(std::size_t partition, std::string key_id);
  // The consumers whose names start with `prefix` and come after `after`, in order.
  Task<std::optional<Page>> list(std::string prefix, std::string after, std::size_t most);

  // Stores what `edit` makes of the consumer, and tells every gateway. `edit` is called again if someone else has
  // changed the consumer meanwhile.
  Task<std::optional<Found>> change(std::string name, std::function<void(Found&)> edit);
  // Why the latest change failed.
  std::string_view failure() const { return failure_; }

  // The secret with which a partition's keys are signed. It is empty if there is none, unless `creates`.
  Task<std::optional<std::string>> secret(std::size_t partition, bool creates);

 private:
  std::string key(std::size_t partition, std::string_view rest) const;
  RedisWords keys(std::size_t partition) const;
  Task<bool> list_partition(std::size_t partition, std::string from, std::string to, std::size_t most,
                            std::vector<std::string>& names, std::int64_t& total);

  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> near_;
  std::string_view failure_;
};

}  // namespace sluice::features::consumers
