#pragma once

#include <span>

#include "pipeline/configuration.hpp"
#include "server/binary_upgrade.hpp"

namespace sluice {

// Serves until it is told to stop. Throws if it cannot start.
void run_daemon(const ConfigSource& source, const Invocation& invocation, std::span<const FeatureFactory> features);

}  // namespace sluice
