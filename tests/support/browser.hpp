#pragma once

#include <string>
#include <vector>

#include "support/process.hpp"

namespace sluice::test {

/// Headless Chromium on one page, until this object ends. It resolves no name but localhost.
class Browser {
 public:
  explicit Browser(const std::string& url, const std::vector<std::string>& flags = {});
  ~Browser();

  std::string log() const { return process_->err(); }

 private:
  TempDir profile_;
  std::optional<Process> process_;
};

}  // namespace sluice::test
