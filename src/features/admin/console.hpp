#pragma once

#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::admin {

// One of the console's files, by its path under the admin location. They hold no data, so they need no token.
Verdict serve_console(std::string_view path, Exchange& exchange);

}  // namespace sluice::features::admin
