#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::upstream {

std::unique_ptr<Feature> create();

}  // namespace sluice::upstream
