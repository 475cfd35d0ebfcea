// The *_by_lua directives.
#pragma once

#include "features/lua/script.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::lua {

void declare_script_directives(Registry& registry);
// The string, block and file forms of a phase's directive, in that order. The texts last as long as the process.
const std::array<std::string, 3>& directives_of(Phase phase);
// Every phase that has directives.
std::vector<Phase> script_phases();

// Returns null if the block has no script for the phase.
const Directive* script_in(const Directive& block, Phase phase);
// The script that the block has or inherits, or null.
const Directive* nearest_script(const Directive& block, Phase phase);

}  // namespace sluice::features::lua
