#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/credentials.hpp"

namespace sluice::features::cache {

inline constexpr std::size_t longest_key = 16 * 1024;

// A cache key is stored under a name. The name is the key itself, unless the key may hold a secret. In that case the
// name is this mark followed by the key's digest.
inline constexpr std::string_view digest_mark = "#";

inline std::string digest_name(std::string_view key) { return std::string{digest_mark} + to_hex(sha256(key)); }

// Whether the key's text alone requires a digest. The key's template may require a digest for other reasons.
inline bool needs_digest(std::string_view key) { return key.starts_with(digest_mark) || query_has_credential(key); }

}  // namespace sluice::features::cache
