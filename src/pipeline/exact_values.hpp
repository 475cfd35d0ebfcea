#pragma once

#include <string_view>

#include "sluice/base/arena.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice {

// Parts of a request as a backend reads them. Backends disagree on which of two values counts, so each of these throws
// BadInput for a name that is repeated with another value.

// Reads and decodes a parameter of a query or a form.
Value sole_argument(std::string_view query, std::string_view name, Arena& arena);
Value sole_cookie(const Headers& headers, std::string_view name);
// `name` is spelled as in $http_NAME. The values of a field that is defined as a list are joined.
Value sole_field(const Headers& headers, std::string_view name, Arena& arena);

[[noreturn]] void refuse_repeat(std::string_view kind, std::string_view name);

}  // namespace sluice
