#pragma once

#include <span>

#include "sluice/pipeline/feature.hpp"

namespace sluice {

// Does what the flags ask, and gives the exit status.
int run_command_line(int argc, char** argv, std::span<const FeatureFactory> features);

}  // namespace sluice
