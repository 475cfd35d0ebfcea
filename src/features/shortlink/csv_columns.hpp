// What the names of an imported file's columns mean.
#pragma once

#include <string>
#include <vector>

namespace sluice::features::shortlink {

// The fields that a column can be read as. Each text lasts as long as the process.
std::vector<std::string_view> import_fields();
// Returns a field, or empty text, for each name. No field is given twice.
std::vector<std::string_view> fields_named_by(const std::vector<std::string>& header);
// Whether a column of this name is known to hold something other than codes.
bool is_known_not_to_hold_codes(std::string_view name);

}  // namespace sluice::features::shortlink
