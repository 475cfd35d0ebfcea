#pragma once

#include <algorithm>
#include <chrono>
#include <string_view>

#include "sluice/base/arena.hpp"
#include "sluice/http/credentials.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/template.hpp"

// These helpers are for features whose variables are spelt like nginx's.
namespace sluice {

// The field that a variable names, such as "x_forwarded_for", with repeats joined.
Value joined_field(const Headers& headers, std::string_view name, Arena& arena);

inline Value unless_empty(std::string_view text) { return text.empty() ? std::nullopt : Value{text}; }

// Seconds with three decimals.
std::string_view seconds_text(std::chrono::nanoseconds time, Arena& arena);

// Whether $http_NAME, or a variable like it, reads this field.
inline bool is_field_of_variable(std::string_view field, std::string_view name) {
  return std::ranges::equal(field, name, [](char a, char b) { return (a == '-' ? '_' : to_lower(a)) == to_lower(b); });
}

// The sources of a part of the request that has this name.
inline Sources sources_of_part(std::string_view name) { return names_a_credential(name) ? source::credential : 0; }

}  // namespace sluice
