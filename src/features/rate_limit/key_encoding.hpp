#pragma once

#include <string>
#include <string_view>

#include "sluice/base/arena.hpp"
#include "sluice/http/credentials.hpp"

namespace sluice::features::rate_limit {

// The value of a zone's key for one request, which identifies the client that is counted.
struct ClientKey {
  std::string_view text;
  // This is true if the client's address replaces an empty key. An address is counted apart from a key with the same
  // text.
  bool is_address = false;
};

// Encodes a zone's keys for storage: secrets and long keys are hashed, and unsafe bytes are percent-encoded.
struct KeyEncoding {
  static constexpr std::size_t longest_plain_key = 128;

  bool holds_secret(std::string_view key) const { return is_secret || (has_query && query_has_credential(key)); }
  // Returns the text that goes between the braces of a Redis key.
  std::string_view encode(const ClientKey& client_key, Arena& arena) const;

  bool is_secret = false;
  bool has_query = false;
  bool has_parameter = false;  // The key contains an $arg_NAME variable, whose value is URL-decoded.
  std::string separators;      // This holds the first character of each literal part of the key.
};

}  // namespace sluice::features::rate_limit
