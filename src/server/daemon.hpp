#pragma once

#include <span>

#include "pipeline/configuration.hpp"

namespace sluice {

// Serves until it is told to stop. Throws if it cannot start.
void run_daemon(const ConfigSource& source, std::span<const FeatureFactory> features);

}  // namespace sluice
