#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace sluice {

// Parses untrusted text. The result is_discarded() if the text is not JSON, or nests more than 32 deep.
nlohmann::json parse_json(std::string_view text);
// Invalid UTF-8 becomes U+FFFD.
std::string json_text(const nlohmann::json& value);
// Returns the number as JSON, or null for 0, which means that the number is not set.
nlohmann::json unless_zero(std::int64_t number);

}  // namespace sluice
