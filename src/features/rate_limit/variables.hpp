#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::rate_limit {

// Declares the $rate_limit_* variables.
void declare_variables(Registry& registry);

}  // namespace sluice::features::rate_limit
