#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::redis {

// The `redis` and `redis_use` directives. It comes first in the table, so that other features can call redis_for().
std::unique_ptr<Feature> create();

}  // namespace sluice::redis
