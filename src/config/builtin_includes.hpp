#pragma once

#include <optional>
#include <string>

#include "sluice/config/directive.hpp"

namespace sluice {

// The text that stands in for one of the files that nginx ships, such as mime.types or fastcgi_params, where the
// `include` finds none. It is absent for any other name. Throws ConfigError.
std::optional<std::string> builtin_include(const Argument& path);

}  // namespace sluice
