#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "net/listener.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/net/stream.hpp"

// How `sluice -s` talks to the daemon: a command on one line of a Unix socket beside the pid file, answered by "ok"
// or "error" on one line and then any text for the operator. Unlike a signal, it carries the result back.
namespace sluice {

struct ControlReply {
  bool ok = true;
  std::string text;
};

class ControlServer {
 public:
  using Execute = std::function<ControlReply(std::string_view command)>;

  // Only the caller's user may connect. Throws std::system_error.
  ControlServer(Loop& loop, const std::filesystem::path& pid_file, Execute execute);

  void stop_accepting() { acceptor_.reset(); }

 private:
  Task<> serve(Stream caller);

  Execute execute_;
  TaskGroup calls_;
  std::optional<Acceptor> acceptor_;
};

// Throws std::system_error if no daemon answers.
ControlReply send_control_command(const std::filesystem::path& pid_file, std::string_view command);

// The error as the command line prints it, with a prefix on each of its lines.
std::string emergency_lines(const std::exception& error);

}  // namespace sluice
