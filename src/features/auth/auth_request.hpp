#pragma once

#include <vector>

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::auth {

// The `auth_request` and `auth_request_set` directives.
class AuthRequestDirectives {
 public:
  struct Assignment {
    const Variable* variable;
    Template value;
  };
  using Assignments = std::vector<Assignment>;

  static void declare(Registry& registry);
  static void define(Loader& loader);
  static void record_sources(Loader& loader);
  void compile(RouteBuilder& route);

 private:
  InheritedList<Assignments> assignments_{"auth_request_set"};
};

}  // namespace sluice::features::auth
