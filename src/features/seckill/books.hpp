#pragma once

#include <memory>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/http/error.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::seckill {

inline constexpr std::size_t longest_sale_id = 128;

// A sale as a script left it.
struct Standing {
  static Standing of(RedisValue value);

  std::int64_t available() const { return total - held - confirmed; }
  bool exists() const { return state != "sale_not_found"; }
  bool is_open() const { return state == "open"; }
  // Until the clock alone could change it.
  Duration lasts() const;

  std::string_view state;  // "open", or the label of the refusal that a newcomer gets
  std::int64_t now = 0;    // Redis's, in milliseconds
  bool was_announced = false;
  std::int64_t new_orders = 0;
  std::int64_t total = 0;
  std::int64_t held = 0;
  std::int64_t confirmed = 0;
  std::int64_t per_user = 0;
  std::int64_t hold_seconds = 0;
  std::int64_t starts_at = 0;
  std::int64_t ends_at = 0;
  bool paused = false;
  std::int64_t min_replicas = 0;
  bool notifies = false;
  std::int64_t next_expiry = 0;  // in milliseconds
};

struct Order {
  // From an entry of the stream.
  static Order of(RedisValue entry);
  nlohmann::json describe(std::string_view sale) const;

  std::string place;  // its id in the stream
  std::string token;
  std::string user;
  std::int64_t quantity = 0;
  std::int64_t confirmed_at = 0;
  bool uncertain = false;
};

// Runs the scripts that keep the sales in one Redis.
class Books {
 public:
  enum class Script { claim, settle, winners, manage, deliver, migrate };

  Books(std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> cache)
      : redis_(std::move(redis)), cache_(std::move(cache)) {}

  // The reply's first element is a Standing.
  Task<RedisResult> run(Script script, std::string_view sale, const RedisWords& arguments,
                        Durability* durability = nullptr);
  Task<RedisResult> read(std::string_view sale);
  Task<RedisResult> change_catalog(std::string_view action, std::string_view sale, std::int64_t number);
  // Each gives what comes after the cursor, or with an empty one the first.
  Task<RedisResult> list_sales(std::string_view after, std::int64_t count);
  Task<RedisResult> list_orders(std::string_view sale, std::string_view after, std::int64_t count);

  NearCache& cache() { return *cache_; }

 private:
  RedisWords keys_of(std::string_view sale) const;
  RedisWords catalog_keys() const;

  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> cache_;
};

// Why a call of manage.lua failed or was refused, if it was.
std::optional<Error> fault_in(const RedisResult& result);

}  // namespace sluice::features::seckill
