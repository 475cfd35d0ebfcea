#pragma once

#include <functional>

#include "features/cache/settings.hpp"
#include "features/cache/store.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

// Gives the store that a request uses, or null if it uses none.
using StoreChoice = std::function<Store*(Exchange&)>;

// Wraps a content handler. The cache answers the requests that it can, and all others go to `content`.
RouteBuilder::HandlerPtr make_content_handler(Settings settings, StoreChoice choose_store,
                                              RouteBuilder::HandlerPtr content);

}  // namespace sluice::features::cache
