#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/files.hpp"
#include "support/http_server.hpp"
#include "support/process.hpp"

namespace sluice::test {

/// The binary under test: $SLUICE_BINARY, or the one built beside the tests.
std::string sluice_binary();

/// Runs it to its end.
Outcome run_sluice(std::vector<std::string> arguments, const ProcessOptions& options = {});

/// A whole configuration file. In it, as in all text given to a Gateway, @PORT@ and @PREFIX@ are filled in.
struct WholeFile {
  std::string text;
};

/// A file whose default server is on 127.0.0.1:@PORT@.
WholeFile one_server(std::string_view http, std::string_view server, std::string_view main = "");

struct GatewayOptions {
  std::string main;                                        ///< Top-level directives, unless the file is given whole.
  std::vector<std::pair<std::string, std::string>> files;  ///< Names under the prefix, and their text.
  std::vector<std::string> arguments;
  std::string prefix = "prefix";  ///< The prefix folder's name.
  bool logs_ready = true;         ///< If the notice will not reach `error_log()`, the open port stands for it.
  ProcessOptions process;
};

/// A running sluice in a prefix of its own. The test fails unless it exits with 0 at the end, and a failed test prints
/// its error log.
class Gateway : public HttpServer {
 public:
  Gateway(std::string_view http, std::string_view server, const GatewayOptions& options = {});
  explicit Gateway(const WholeFile& file, GatewayOptions options = {});
  ~Gateway();

  Process& process() { return *process_; }
  const std::string& prefix() const { return prefix_; }
  std::string path(std::string_view relative) const { return prefix_ + "/" + std::string{relative}; }

  /// Runs a second sluice with the same prefix and file: `control({"-s", "quit"})`.
  Outcome control(std::vector<std::string> arguments) const;
  /// Replaces the file, and tells nobody.
  void write_config(const WholeFile& file) const;
  /// Replaces the file and runs `-s reload`, which waits for the result.
  [[nodiscard]] Outcome reload(const WholeFile& file) const;
  [[nodiscard]] Outcome reload(std::string_view http, std::string_view server) const;

  /// Returns the exit status, which is then for the test to judge.
  [[nodiscard]] int wait();
  [[nodiscard]] int stop(int signal = SIGTERM);
  /// Starts it again after it has ended, with the same prefix and port.
  void start();

  /// Standard error, then logs/error.log. Logs are written late, so poll them or use the two waits below.
  std::string error_log() const;
  /// Standard output.
  std::string access_log() const { return process_->out(); }
  [[nodiscard]] bool logs_error(std::string_view part) const;
  /// The access log's lines, once there are `count` of them.
  std::vector<std::string> access_lines(std::size_t count) const;

  /// Calls the admin API under /admin/api/, with the token that the gateway made.
  Response admin(std::string method, std::string_view route, std::string body = "") const;

  /// A series' value at /metrics, which the configuration must serve. A series that is not there yet is 0.
  double metric(std::string_view series) const;

 private:
  bool ready() const;

  TempDir folder_;
  GatewayOptions options_;
  std::string prefix_;
  std::optional<Process> process_;
  bool exit_judged_ = false;
};

}  // namespace sluice::test
