#pragma once

#include <string_view>
#include <vector>

namespace sluice {

// Directives of nginx and its common modules that Sluice lacks. They are refused by name, with no suggestion.
const std::vector<std::string_view>& unsupported_directives();
// Whether the name is in that list, or belongs to a module that Sluice lacks altogether.
bool is_unsupported_directive(std::string_view name);

}  // namespace sluice
