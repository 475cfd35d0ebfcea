#pragma once

#include <string>
#include <string_view>

#include "sluice/base/arena.hpp"
#include "sluice/http/credentials.hpp"

namespace sluice::features::rate_limit {

// Who a count is for.
struct Subject {
  std::string_view text;
  bool is_address = false;  // standing in for an empty key, and kept apart from a key that reads the same
};

// How a zone's keys are written in a store.
struct KeySpelling {
  bool holds_secret(std::string_view key) const { return is_secret || (has_query && query_has_credential(key)); }
  // What stands between the braces of a Redis key.
  std::string_view stored(const Subject& subject, Arena& arena) const;

  bool is_secret = false;
  bool has_query = false;
  bool has_parameter = false;  // an $arg_NAME, which is decoded
  std::string separators;      // the first character of each of its literal parts
};

}  // namespace sluice::features::rate_limit
