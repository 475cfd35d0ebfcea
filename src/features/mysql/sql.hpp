#pragma once

#include <cstddef>
#include <string_view>

namespace sluice::features::mysql {

// These functions inspect a statement's text. They ignore strings, quoted names and comments.

std::size_t count_placeholders(std::string_view sql);

enum class Effect { reads, calls_functions, writes, unknown };
Effect effect_of(std::string_view sql);

// Returns whether altering a table can change the statement's result columns, as with SELECT *.
bool has_unnamed_columns(std::string_view sql);

}  // namespace sluice::features::mysql
