#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::auth {

// The `auth_basic` and `auth_basic_user_file` directives.
struct BasicAuthDirectives {
  static void declare(Registry& registry);
  static void compile(RouteBuilder& route);
};

}  // namespace sluice::features::auth
