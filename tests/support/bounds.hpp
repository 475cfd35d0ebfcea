#pragma once

#include "support/harness.hpp"

namespace sluice::test {

// A sanitizer needs far more.
inline const rlim_t memory_cap = std::getenv("SLUICE_IGNORE_MEMORY") != nullptr ? RLIM_INFINITY : 512 * MiB;

inline void cap_memory(Gateway& gateway) {
  const rlimit cap{memory_cap, memory_cap};
  ASSERT_EQ(::prlimit(gateway.process().pid(), RLIMIT_DATA, &cap, nullptr), 0);
}

/// `pattern` once for each number from 1, which stands for its @.
inline std::string numbered(const std::string& pattern, std::size_t count) {
  std::string text;
  for (std::size_t i = 1; i <= count; ++i) text += replace_all(pattern, "@", std::to_string(i));
  return text;
}

}  // namespace sluice::test
