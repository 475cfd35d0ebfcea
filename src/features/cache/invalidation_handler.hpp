#pragma once

#include <map>

#include "features/cache/store.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

using Stores = std::map<std::string, PerWorker<Store>>;  // The map's key is the identity of the store's Redis.

// The stores that a configuration uses, and the kinds of key in them. It is complete once every route has been
// compiled.
struct StoreSet {
  Stores stores;
  bool has_plain_keys = false;
  bool has_secret_keys = false;
};

// Makes a handler that purges the keys from every store before the reply is sent, if the request may have changed
// something. With `skips_reads`, GET and HEAD purge nothing.
RouteBuilder::HandlerPtr make_invalidation_handler(std::vector<Template> keys, bool skips_reads,
                                                   const StoreSet& store_set);

}  // namespace sluice::features::cache
