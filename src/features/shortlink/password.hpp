#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "sluice/base/task.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::features::shortlink {

inline constexpr std::size_t longest_password = 256;

// A hash is "pbkdf2-sha256$ITERATIONS$SALT$DIGEST". Making or checking one is slow, so the thread pool does it.
bool is_password_hash(std::string_view text);
Task<bool> password_matches(Loop& loop, std::string password, std::string hash);
// Replaces a request's `password` with `password_hash`. Throws BadInput.
Task<> hash_password_field(Loop& loop, nlohmann::json& fields);

}  // namespace sluice::features::shortlink
