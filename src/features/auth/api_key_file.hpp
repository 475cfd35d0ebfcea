#pragma once

#include <string>
#include <string_view>

#include "sluice/base/text.hpp"

namespace sluice::features::auth {

using NamesByDigest = StringMap<std::string>;  // The digests are in lower-case hexadecimal.

// Parses an `auth_key` file. Each line holds a name and a key's SHA-256, in either order. Throws std::runtime_error,
// whose message gives the line number but does not quote the line, which may hold a plain key.
NamesByDigest parse_key_file(std::string_view text);

}  // namespace sluice::features::auth
