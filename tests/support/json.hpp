#pragma once

#include <string>
#include <string_view>

namespace sluice::test {

/// The value at a pointer such as "/data/status": a string as it is, anything else as JSON. A missing value or a
/// document that does not parse gives a description of that. This spares test files the compile time of json.hpp.
std::string json_at(std::string_view document, std::string_view pointer);

}  // namespace sluice::test
