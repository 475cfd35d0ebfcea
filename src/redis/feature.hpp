#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::redis {

// Creates the feature for `redis` and `redis_use`. It is first in the feature table, so others can call redis_for().
std::unique_ptr<Feature> create();

}  // namespace sluice::redis
