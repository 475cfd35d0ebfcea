#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <variant>

#include "features/consumers/consumer_store.hpp"
#include "sluice/base/clock.hpp"
#include "sluice/net/batcher.hpp"

namespace sluice::features::consumers {

// What a gateway knows about a key that has been presented to it.
struct KnownKey {
  std::string text;  // The key stays in memory, so that a request costs no digest.
  std::int64_t expires_at = 0;
  std::optional<Consumer> owner;  // This is absent if the key has been revoked. Its list of keys is left empty.
};
using KnownKeyPtr = std::shared_ptr<const KnownKey>;

// Finds out who has a key, for one worker.
class KeyChecker {
 public:
  KeyChecker(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near);

  ConsumerStore& store() { return store_; }

  // Returns null unless this worker is sure about the key without asking Redis.
  KnownKeyPtr find_known(const ApiKey& key);
  // Returns null if Redis is needed and has failed.
  Task<KnownKeyPtr> look_up(ApiKey key);

 private:
  struct Secret {
    std::string text;
    Instant asked_at;
  };

  // The result is absent if the secret cannot be read.
  Task<std::optional<bool>> is_genuine(ApiKey key);
  Task<> read_secret(std::size_t partition);
  Task<std::vector<KnownKeyPtr>> read_owner(std::string key_text, std::size_t callers);
  KnownKeyPtr find_last_known(const ApiKey& key);

  Loop& loop_;
  ConsumerStore store_;
  std::array<Secret, partitions> secrets_;
  std::array<std::vector<Completion<bool>>, partitions> awaiting_secret_;
  TaskGroup secret_readings_;
  Batcher<std::string, std::monostate, KnownKeyPtr> owner_readings_;
};

}  // namespace sluice::features::consumers
