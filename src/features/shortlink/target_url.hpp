#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sluice::features::shortlink {

inline constexpr std::size_t longest_target = 8 * 1024;

// Converts an http or https URL to ASCII, keeping every byte that was already valid. Returns nothing if a browser would
// refuse the URL or might read a different host from it.
std::optional<std::string> normalise_target(std::string_view url);

// Adds a visitor's query to the target's own, ahead of any fragment.
std::string with_query(std::string_view target, std::string_view query);

}  // namespace sluice::features::shortlink
