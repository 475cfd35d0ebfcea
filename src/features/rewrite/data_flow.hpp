#pragma once

#include "sluice/route_builder.hpp"

namespace sluice::features::rewrite {

// Tells the loader where the value of each variable that the rewrite phase assigns may come from.
void record_sources(Loader& loader);

// Whether a directive of the rewrite phase, with what it holds, reads what these kinds of authentication give. Refuses
// it if it reads a variable that would be empty even after them.
bool needs_authentication(const Directive& directive, Sources authentication, Loader& loader);

}  // namespace sluice::features::rewrite
