#pragma once

#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::admin {

// Serves a console file by its path under the admin location. The files hold no data, so they need no token.
Verdict serve_console(std::string_view path, Exchange& exchange);

}  // namespace sluice::features::admin
