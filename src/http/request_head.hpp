#pragma once

#include <optional>
#include <string_view>

#include "sluice/base/arena.hpp"
#include "sluice/http/error.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

// Checks Host, Expect and the target, which Beast leaves alone, and fills in host, target, uri and args.
std::optional<Error> interpret_request_head(Request& request, Arena& arena);

// Decodes a path and resolves "." and "..". Returns nothing if the path is malformed, holds a NUL or leaves the root.
std::optional<std::string_view> normalise_path(std::string_view path, bool merge_slashes, Arena& arena);

}  // namespace sluice
