#pragma once

#include <string_view>

namespace sluice {

// The size of the Lua string or comment that the text starts with, or else 1.
std::size_t lua_lexeme_size(std::string_view text);

}  // namespace sluice
