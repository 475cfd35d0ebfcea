#pragma once

#include "sluice/config/directive.hpp"
#include "sluice/net/resolver.hpp"

namespace sluice {

// The `resolver` and `resolver_timeout` that apply in a block. Throws ConfigError.
Resolver resolver_in(const Directive& block);

}  // namespace sluice
