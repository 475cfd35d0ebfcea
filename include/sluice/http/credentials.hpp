#pragma once

#include <optional>
#include <string_view>

#include "sluice/http/message.hpp"

namespace sluice {

// Whether a header, parameter, field or variable of this name usually carries a secret, as "X-Api-Key" does.
bool names_a_credential(std::string_view name);

// Whether the text contains a query parameter whose name suggests a credential.
bool query_has_credential(std::string_view text);

// The API key in a header, which in Authorization may follow "Bearer". It is empty if there is none, and absent if the
// header is repeated with another value.
std::optional<std::string_view> presented_key(const Headers& headers, std::string_view name);

}  // namespace sluice
