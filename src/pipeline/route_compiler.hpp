#pragma once

#include <optional>

#include "pipeline/config_loader.hpp"

namespace sluice {

struct CompiledRoute {
  Route route;
  const Directive* early_answer = nullptr;  // in a server block, it also cuts off every location
};

// Lets every feature add to the route of one block. `outer` is the enclosing block's.
CompiledRoute compile_route(ConfigLoader& loader, const Directive& block, std::optional<std::string_view> location_path,
                            const CompiledRoute& outer);

}  // namespace sluice
