#pragma once

#include <string>
#include <string_view>

#include "sluice/base/text.hpp"

namespace sluice::features::auth {

using NamesByDigest = StringMap<std::string>;  // the digests in lower-case hexadecimal

// Each line holds a name and a key's SHA-256, in either order. Throws std::runtime_error, whose text names the line
// but does not quote it, since it may hold a key itself.
NamesByDigest parse_key_file(std::string_view text);

}  // namespace sluice::features::auth
