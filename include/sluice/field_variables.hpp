#pragma once

#include <chrono>
#include <string_view>

#include "sluice/arena.hpp"
#include "sluice/message.hpp"
#include "sluice/template.hpp"

// For features whose variables are spelt like nginx's.
namespace sluice {

// The field that a variable names, such as "x_forwarded_for", with repeats joined.
Value joined_field(const Headers& headers, std::string_view name, Arena& arena);

inline Value unless_empty(std::string_view text) { return text.empty() ? std::nullopt : Value{text}; }

// Seconds with three decimals.
std::string_view seconds_text(std::chrono::nanoseconds time, Arena& arena);

}  // namespace sluice
