#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::auth {

// The `auth_key` directive.
class ApiKeyDirectives {
 public:
  static void declare(Registry& registry);
  static void record_sources(Loader& loader);
  void compile(RouteBuilder& route);

 private:
  InheritedList<Handler> guards_{"auth_key"};
};

}  // namespace sluice::features::auth
