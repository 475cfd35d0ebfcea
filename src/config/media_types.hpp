#pragma once

#include <string>

#include "sluice/config/directive.hpp"

namespace sluice {

// The system's table of media types, as the text of a `types` block. Throws a ConfigError at `wanted_by`.
std::string system_media_types(const Argument& wanted_by);

}  // namespace sluice
