#pragma once

#include <cstddef>
#include <string_view>

namespace sluice::features::mysql {

// What can be told of a statement from its text. Strings, quoted names and comments do not count.

std::size_t count_placeholders(std::string_view sql);

enum class Effect { reads, calls_functions, writes, unknown };
Effect effect_of(std::string_view sql);

// Whether a change to a table can change its columns, as with SELECT *.
bool has_unnamed_columns(std::string_view sql);

}  // namespace sluice::features::mysql
