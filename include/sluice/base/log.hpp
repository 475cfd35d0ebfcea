#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "sluice/base/clock.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice {

enum class Level { debug, info, notice, warn, error, crit, alert, emerg };

inline constexpr Metric dropped_log_lines{"sluice_log_lines_dropped_total", "log_lines_dropped",
                                          "Log lines dropped because their file or pipe could not keep up."};

// Where a log's lines go. Any thread may write, and none ever waits.
class LogOutput {
 public:
  virtual ~LogOutput() = default;
  // Takes whole lines, each with its line end. Only an error log's lines have a level.
  virtual void write(std::string_view lines, std::optional<Level> level) = 0;
};

// A file or standard stream with a writer thread of its own. When the reader or the disk falls too far behind, lines
// are dropped and counted.
class LogFile final : public LogOutput {
 public:
  // "stdout" and "stderr" name the standard streams. `shown` is the name to use in messages.
  LogFile(std::filesystem::path path, std::string shown, std::shared_ptr<Counter> dropped_lines);
  ~LogFile() override;

  // Opening and reopening throw std::system_error. Opening a file that is already open does nothing.
  void open();
  void reopen();

  const std::filesystem::path& path() const;

  void write(std::string_view lines, std::optional<Level> level) override;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

class ErrorLog {
 public:
  void add(std::shared_ptr<LogOutput> file, Level least) { outputs_.push_back({std::move(file), least}); }
  bool wants(Level level) const;

  // Control characters are escaped, so the message may hold users' text.
  void write(Level level, std::string_view message) const;

 private:
  struct Output {
    std::shared_ptr<LogOutput> file;
    Level least;
  };
  std::vector<Output> outputs_;
};

// Sets the process's error log. While no log is set, messages go straight to standard error.
void set_process_log(std::shared_ptr<const ErrorLog> log);
bool process_logs(Level level);
// From now on, and for as long as it lives, `copy` gets each line that any error log writes.
void copy_error_logs_to(const std::shared_ptr<LogOutput>& copy);
void log_message(Level level, std::string_view message);

template <class... Args>
void log(Level level, fmt::format_string<Args...> format, Args&&... args) {
  log_message(level, fmt::format(format, std::forward<Args>(args)...));
}

// Limits how often a message is logged, for messages that every request could cause. It is not thread-safe.
class LogThrottle {
 public:
  bool allows();

 private:
  Instant quiet_until_;
};

}  // namespace sluice
