#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/files.hpp"
#include "support/http_server.hpp"
#include "support/process.hpp"

namespace sluice::test {

/// The system's nginx, as the reference for what a directive means.
class Nginx : public HttpServer {
 public:
  /// `http` is all that the http block holds. @PORT@ and @PREFIX@ are filled in.
  explicit Nginx(std::string_view http);

  std::string error_log() const { return process_->err(); }

 private:
  TempDir prefix_;
  std::optional<Process> process_;
};

}  // namespace sluice::test
