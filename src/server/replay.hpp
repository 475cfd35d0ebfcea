#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "pipeline/configuration.hpp"

namespace sluice {

struct ReplayOptions {
  std::vector<std::string> logs;
  std::string host;  // This is for lines that name none.
  bool as_json = false;
  std::size_t most_keys = 20;
};

// Runs access logs through the configuration's routes and limits, and prints whom they would have refused. It starts
// nothing, and contacts nobody. Throws std::runtime_error.
void replay_logs(Configuration& configuration, const ReplayOptions& options);

}  // namespace sluice
