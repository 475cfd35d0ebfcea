#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sluice/pipeline/template.hpp"

namespace sluice {

struct FoundMember {
  JsonMember::Type type = JsonMember::Type::missing;
  std::string text;
  bool is_ambiguous = false;  // The key was repeated with another value, and this is the last value.
};

// Picks one member out of a JSON object without building the document. A number keeps its digits as written. The result
// is absent if the text is not a JSON object, or nests more than 512 deep.
std::optional<FoundMember> find_json_member(std::string_view json, std::span<const std::string> path);

}  // namespace sluice
