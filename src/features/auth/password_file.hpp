#pragma once

#include <string>

#include "sluice/base/text.hpp"

namespace sluice::features::auth {

// Reads the lines "NAME:HASH[:COMMENT]" of an htpasswd file. The first line for a name counts.
StringMap<std::string> parse_password_file(std::string_view text);

// Checks a password against a hash of htpasswd or crypt(3), or one marked {PLAIN}, {SHA} or {SSHA}. It may take long.
bool password_matches(const std::string& password, const std::string& hash);

}  // namespace sluice::features::auth
