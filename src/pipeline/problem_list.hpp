#pragma once

#include <set>
#include <string>

#include "config/reader.hpp"

namespace sluice {

// Gathers a configuration's problems. A load stops at its first, so the file is loaded again without that directive.
class ProblemList {
 public:
  // Records the problem of the latest load, and returns whether another load can find more.
  bool add(const ConfigError& error);
  // Throws a ConfigError with a line for each problem, if there is any.
  void throw_if_any() const;

  SkippedDirectives skipped;

 private:
  bool follows_from_skipping(const std::string& missing) const;

  std::string lines_;
  std::size_t count_ = 0;
  std::set<std::string> reported_as_missing_;
  Instant started_ = Clock::now();
};

}  // namespace sluice
