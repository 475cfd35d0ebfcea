#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::test {

bool contains(std::string_view text, std::string_view part);
std::size_t occurrences(std::string_view text, std::string_view part);
std::string replace_all(std::string text, std::string_view from, std::string_view to);
std::string lowercase(std::string_view text);
std::string repeat(std::string_view text, std::size_t times);

/// The finished lines of `text`, without their line feeds. A last line that is still being written is left out.
std::vector<std::string> lines(std::string_view text);

/// Seeded binary noise, in which a lost, repeated or moved block shows.
std::string noise(std::size_t size, unsigned seed = 1);

}  // namespace sluice::test
