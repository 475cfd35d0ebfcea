#pragma once

#include "features/cache/shelf.hpp"
#include "sluice/route_builder.hpp"

namespace sluice::features::cache {

// Drops keys once the content has succeeded, before the client hears of it. With `spares_reads`, GET and HEAD do not.
RouteBuilder::HandlerPtr make_writer(std::vector<Template> keys, bool spares_reads, PerWorker<Shelf> shelf,
                                     RouteBuilder::HandlerPtr content);

}  // namespace sluice::features::cache
