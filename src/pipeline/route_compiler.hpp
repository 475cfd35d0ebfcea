#pragma once

#include <optional>

#include "pipeline/config_loader.hpp"

namespace sluice {

struct CompiledRoute {
  Route route;
  // In a server block, an early answer also makes every location unreachable.
  const Directive* early_answer = nullptr;
};

// Lets every feature add to the route of one block. `outer` is the enclosing block's.
CompiledRoute compile_route(ConfigLoader& loader, const Directive& block, std::optional<std::string_view> location_path,
                            const CompiledRoute& outer);

}  // namespace sluice
