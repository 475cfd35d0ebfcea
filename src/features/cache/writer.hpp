#pragma once

#include "features/cache/shelf.hpp"
#include "sluice/route_builder.hpp"

namespace sluice::features::cache {

// Runs before the content. The keys are dropped once the request has succeeded, wherever it is redirected to, and
// before the client hears of it. With `spares_reads`, GET and HEAD drop none.
RouteBuilder::HandlerPtr make_writer(std::vector<Template> keys, bool spares_reads, PerWorker<Shelf> shelf);

}  // namespace sluice::features::cache
