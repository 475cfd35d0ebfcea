#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sluice::features::shortlink {

inline constexpr std::size_t longest_target = 8 * 1024;

// An http or https URL in ASCII, with every byte that was already valid kept. Absent if a browser would refuse it, or
// might take its host to be another.
std::optional<std::string> normalise_target(std::string_view url);

// Adds a visitor's query to the target's own, ahead of any fragment.
std::string with_query(std::string_view target, std::string_view query);

}  // namespace sluice::features::shortlink
