#pragma once

#include <memory>
#include <string>

#include "features/seckill/sale_state.hpp"
#include "sluice/http/error.hpp"
#include "sluice/redis/near_cache.hpp"
#include "sluice/redis/sale_keys.hpp"

namespace sluice::features::seckill {

// The Redis storage of sales. It names the keys and runs the scripts.
class SaleStore {
 public:
  enum class Script { claim, settle, winners, manage, deliver, migrate, orders };
  enum class CatalogAction { add, remove, postpone, take_due, mark_in_use };

  SaleStore(std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> cache)
      : redis_(std::move(redis)), cache_(std::move(cache)) {}

  // Runs a script on one sale. The first element of the reply is a SaleState.
  Task<RedisResult> run(Script script, std::string_view sale, const RedisWords& arguments,
                        Durability* durability = nullptr);
  Task<RedisResult> read(std::string_view sale);
  // Creates or changes a sale. `values` has a new epoch, a new secret, and then pairs of field and value.
  Task<RedisResult> put(std::string_view sale, const RedisWords& values, Durability& durability);
  // Deletes a sale. Without `force`, a sale that has undelivered orders is kept.
  Task<RedisResult> remove(std::string_view sale, bool force);
  // The replicas of the sale's server. The result is absent if Redis does not say.
  Task<std::optional<std::int64_t>> count_replicas(std::string_view sale);
  // Runs catalog.lua, which says what `number` means for each action.
  Task<RedisResult> change_catalog(CatalogAction action, std::string_view sale, std::int64_t number);
  // Both listings start after the cursor `after`, or at the beginning if the cursor is empty.
  Task<RedisResult> list_sales(std::string_view after, std::int64_t count);
  // orders.lua describes `state` and the reply.
  Task<RedisResult> list_orders(std::string_view sale, std::string_view after, std::int64_t count,
                                std::string_view state);

  NearCache& cache() { return *cache_; }

 private:
  RedisWords keys_of(std::string_view sale) const;
  RedisWords catalog_keys() const;

  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> cache_;
};

// Returns the error to report if a call of manage.lua failed or was refused.
std::optional<Error> error_in(const RedisResult& result);

}  // namespace sluice::features::seckill
