#pragma once

#include <string>
#include <vector>

#include "sluice/pipeline/admin.hpp"

namespace sluice::features::admin {

// The admin API, which serves the routes that all features provide.
class Api {
 public:
  explicit Api(std::vector<AdminRoute> routes);

  // `path` is the part of the URI after "api/".
  Task<Verdict> serve(std::string_view path, Exchange& exchange) const;

 private:
  Verdict describe(Exchange& exchange) const;

  std::vector<AdminRoute> routes_;
};

}  // namespace sluice::features::admin
