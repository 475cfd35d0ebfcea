#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

namespace sluice {

// For text from outside. The result is_discarded() if it is not JSON, or nests more than 32 deep.
nlohmann::json parse_json(std::string_view text);
// Invalid UTF-8 becomes U+FFFD.
std::string json_text(const nlohmann::json& value);
// Null for 0, which stands for a number that is not set.
nlohmann::json unless_zero(std::int64_t number);

}  // namespace sluice
