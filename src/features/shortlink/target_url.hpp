#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {

inline constexpr std::size_t longest_target = 8 * 1024;

// Converts an http or https URL to ASCII, keeping every byte that was already valid. Returns nothing if a browser would
// refuse the URL or might read a different host from it.
std::optional<std::string> normalise_target(std::string_view url);

// Adds a visitor's query to the target's own, ahead of any fragment.
std::string with_query(std::string_view target, std::string_view query);

// The schemes besides http and https that the operator allows, in lower case and without the colon.
using Schemes = std::vector<std::string>;

// Reads a target as a person may type it, so that a bare host gets https. Throws BadInput.
std::string read_target(const Fields& fields, const char* name, const Schemes& schemes);

}  // namespace sluice::features::shortlink
