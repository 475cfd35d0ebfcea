#pragma once

#include <map>

#include "features/cache/shelf.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

using Shelves = std::map<std::string, PerWorker<Shelf>>;  // by the identity of their Redis

// Where a configuration's entries may be. It is whole once every route has been compiled.
struct Places {
  Shelves shelves;
  bool has_plain_keys = false;
  bool has_secret_keys = false;
};

// Drops the keys from every shelf when the request may have changed something, before its reply is sent.
RouteBuilder::HandlerPtr make_writer(std::vector<Template> keys, bool spares_reads, const Places& places);

}  // namespace sluice::features::cache
