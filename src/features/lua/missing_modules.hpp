#pragma once

#include "features/lua/main_config.hpp"

namespace sluice::features::lua {

// Warns of each module that a script plainly requires and that cannot be found. No script is run.
void warn_of_missing_modules(const std::shared_ptr<const MainConfig>& config,
                             const std::vector<std::pair<const Directive*, const Script*>>& scripts, Loader& loader);

}  // namespace sluice::features::lua
