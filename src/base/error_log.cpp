#include <algorithm>
#include <cstdio>
#include <mutex>

#include <fmt/chrono.h>

#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::size_t longest_message = 4000;

std::mutex process_log_mutex;
std::shared_ptr<const ErrorLog> process_log;
std::mutex copy_mutex;
std::weak_ptr<LogOutput> log_copy;

std::string format_line(Level level, std::string_view message) {
  constexpr std::array names{"debug", "info", "notice", "warn", "error", "crit", "alert", "emerg"};
  std::string line =
      fmt::format("{:%Y/%m/%d %H:%M:%S} [{}] ", fmt::localtime(std::time(nullptr)), names[static_cast<int>(level)]);
  append_hex_escaped(line, message.substr(0, longest_message), unsafe_in::header);
  line += message.size() > longest_message ? "...\n" : "\n";
  return line;
}

}  // namespace

bool ErrorLog::wants(Level level) const {
  return std::ranges::any_of(outputs_, [level](const Output& output) { return level >= output.least; });
}

void ErrorLog::write(Level level, std::string_view message) const {
  if (!wants(level)) return;
  const std::string line = format_line(level, message);
  for (const Output& output : outputs_) {
    if (level >= output.least) output.file->write(line, level);
  }
  const std::lock_guard lock{copy_mutex};
  if (const std::shared_ptr<LogOutput> copy = log_copy.lock()) copy->write(line, level);
}

void copy_error_logs_to(const std::shared_ptr<LogOutput>& copy) {
  const std::lock_guard lock{copy_mutex};
  log_copy = copy;
}

bool process_logs(Level level) {
  const std::lock_guard lock{process_log_mutex};
  return !process_log || process_log->wants(level);
}

void set_process_log(std::shared_ptr<const ErrorLog> log) {
  const std::lock_guard lock{process_log_mutex};
  process_log.swap(log);
}

void log_message(Level level, std::string_view message) {
  const std::lock_guard lock{process_log_mutex};
  if (process_log) {
    process_log->write(level, message);
  } else {
    std::fputs(format_line(level, message).c_str(), stderr);
  }
}

bool LogThrottle::allows() {
  const Instant now = Clock::now();
  if (now < quiet_until_) return false;
  quiet_until_ = now + std::chrono::seconds{10};
  return true;
}

}  // namespace sluice
