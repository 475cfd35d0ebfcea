#pragma once

#include <map>
#include <string>
#include <vector>

#include "features/cache/store.hpp"
#include "sluice/pipeline/route_builder.hpp"
#include "sluice/pipeline/template.hpp"
#include "sluice/pipeline/worker.hpp"

namespace sluice::features::cache {

// The stores that a configuration uses, and the kinds of key in them. It is complete once every route has been
// compiled.
struct StoreSet {
  std::vector<PerWorker<Store>> all() const {
    std::vector<PerWorker<Store>> stores = on_disk;
    for (const auto& [identity, store] : in_redis) stores.push_back(store);
    return stores;
  }

  std::map<std::string, PerWorker<Store>> in_redis;  // The map's key is the identity of the store's Redis.
  std::vector<PerWorker<Store>> on_disk;
  bool has_plain_keys = false;
  bool has_secret_keys = false;
};

struct InvalidatedKey {
  Template text;
  bool is_in_redis = true;
  bool is_on_disk = true;
};

// Makes a handler that purges the keys before the reply is sent, if the request may have changed something. A request
// with one of the `reading_methods` purges nothing.
RouteBuilder::HandlerPtr make_invalidation_handler(std::vector<InvalidatedKey> keys,
                                                   std::vector<std::string_view> reading_methods,
                                                   const StoreSet& store_set);

}  // namespace sluice::features::cache
