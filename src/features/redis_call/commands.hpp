#pragma once

#include <vector>

#include "sluice/directive.hpp"
#include "sluice/template.hpp"

namespace sluice::features::redis_call {

// Fails for a command that cannot share a connection with other requests' commands. Otherwise gives the place of the
// word by which Cluster finds the node.
std::size_t check_command(const Directive& directive, const std::vector<Template>& words);

}  // namespace sluice::features::redis_call
