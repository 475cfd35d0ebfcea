#pragma once

#include <string_view>

namespace sluice {

// Whether a header, parameter, field or variable of this name usually carries a secret, as "X-Api-Key" does.
bool names_a_credential(std::string_view name);

// Whether the text contains a query parameter whose name suggests a credential.
bool query_has_credential(std::string_view text);

}  // namespace sluice
