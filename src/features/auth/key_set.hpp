#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "features/auth/signing_key.hpp"

namespace sluice::features::auth {

// The signing keys of a JSON Web Key Set. A key's type fixes its algorithms, so a token cannot choose how a key is
// used.
class KeySet {
 public:
  static constexpr std::size_t most_bytes = 1024 * 1024;

  struct Verified {
    std::string payload;
    std::string_view failure;  // empty if the signature holds
    bool newer_keys_may_help = false;
  };

  // Takes a set, or one key. Passes over keys for other algorithms or for encryption. Throws std::runtime_error,
  // whose text holds nothing of the keys.
  // In a set that another party publishes, it also passes over unusable keys, and secrets, which anyone could read.
  KeySet(std::string_view json, bool is_published);

  Verified verify(std::string_view token) const;

  // Equal for equal documents.
  const std::string& fingerprint() const { return fingerprint_; }
  bool has_short_secret() const;

 private:
  std::vector<SigningKey> keys_;
  std::string fingerprint_;
};

}  // namespace sluice::features::auth
