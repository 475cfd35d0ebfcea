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
  static constexpr std::size_t max_bytes = 1024 * 1024;

  struct Verified {
    std::string payload;
    std::string_view failure;  // The failure is empty if the signature is valid.
    bool newer_keys_may_help = false;
  };

  // Parses a key set or a single key, and skips keys for encryption or for unsupported algorithms. If `is_published`,
  // also skips malformed keys and shared secrets, which anyone could have read. Throws std::runtime_error, whose
  // message contains no key material.
  KeySet(std::string_view json, bool is_published);

  Verified verify(std::string_view token) const;

  // Equal documents have equal fingerprints.
  const std::string& fingerprint() const { return fingerprint_; }
  bool has_short_secret() const;

 private:
  std::vector<SigningKey> keys_;
  std::string fingerprint_;
};

}  // namespace sluice::features::auth
