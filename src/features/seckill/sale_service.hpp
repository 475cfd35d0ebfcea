#pragma once

#include "features/seckill/sale_poller.hpp"
#include "features/seckill/sale_request.hpp"
#include "features/seckill/sold_out_cache.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/http/error.hpp"
#include "sluice/net/batcher.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::seckill {

// One worker's entry point to the sales in one Redis. It batches requests into script calls, and owns the store, the
// sold-out cache and the delivery scheduler.
class SaleService {
 public:
  struct Counters {
    std::shared_ptr<Counter> won;
    std::shared_ptr<Counter> refused;
    std::shared_ptr<Counter> refused_locally;
  };

  static PerWorker<SaleService> for_redis(const RedisHandle& redis, Loader& loader);
  SaleService(Loop& loop, SaleStore sale_store, const std::shared_ptr<SalePoller::Shared>& shared,
              Counters claim_counters);

  // Queues a request. The requests of one event loop iteration share a Redis call, and keep their order.
  void submit(std::string_view sale, SaleRequest request, Pending<SaleResult>& result);
  // Repeats a request in the background until Redis answers or the deadline passes.
  void retry_in_background(std::string_view sale, SaleRequest request, Instant deadline);

  const Counters counters;
  SaleStore store;
  SoldOutCache sold_out_cache;
  SalePoller deliveries;

 private:
  using BatchKey = std::pair<std::string, bool>;  // The key is a sale's id and whether the requests are claims.

  Task<std::vector<SaleResult>> send(const BatchKey& batch_key, const std::vector<SaleRequest>& requests);
  Task<bool> migrate(const std::string& sale);
  Task<> retry(std::string sale, SaleRequest request, Instant deadline);

  Loop& loop_;
  Batcher<BatchKey, SaleRequest, SaleResult> batcher_;
  TaskGroup retries_;
  LruCache<bool> migrated_{1024 * 1024};
};

}  // namespace sluice::features::seckill
