#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/process.hpp"

namespace sluice::test {

/// A MariaDB server on a free port, with a database "shop" that the user "app" owns.
class Database {
 public:
  static constexpr const char* password = "hunter2-of-the-app";

  explicit Database(std::vector<std::string> arguments = {});

  int port() const { return port_; }
  /// `mysql NAME { … SETTINGS }`
  std::string block(const std::string& settings = "timeout 10s;", const std::string& name = "db") const;
  /// Runs statements as root, in "shop". Gives their rows, with tabs between values.
  std::string execute(const std::string& sql) const;

  void start();
  /// Stops it cleanly.
  void stop();
  Process& process() { return *process_; }

 private:
  Outcome ask(const std::string& sql) const;

  TempDir folder_;
  int port_;
  std::vector<std::string> arguments_;
  std::optional<Process> process_;
};

}  // namespace sluice::test
