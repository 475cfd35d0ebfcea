#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <csignal>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "support/files.hpp"
#include "support/wait.hpp"

namespace sluice::test {

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

struct ProcessOptions {
  std::string folder;            ///< The working folder; by default an empty one.
  std::vector<std::string> env;  ///< NAME=value, on top of the test's own.
  std::string input;             ///< All of standard input.
  int out = -1;                  ///< A descriptor to take the place of captured standard output.
  int err = -1;                  ///< Likewise for standard error.
  std::optional<rlimit> open_files;
};

/// A child process with its output captured. It is killed when this object, or the thread that made it, ends.
class Process {
 public:
  explicit Process(std::vector<std::string> command, const ProcessOptions& options = {});
  ~Process();

  pid_t pid() const { return pid_; }
  bool running();
  void signal(int number);
  /// SIGSTOP, and waits until it has taken hold. Sockets stay open.
  void freeze();
  void thaw() { signal(SIGCONT); }
  /// The exit code, or 128 plus the signal. Throws if the process outlasts `patience`.
  int wait();

  std::string out() const { return capture_.read("out"); }
  std::string err() const { return capture_.read("err"); }

  std::size_t rss() const;
  /// The highest `rss()` so far.
  std::size_t peak_rss() const;
  Duration cpu_time() const;
  std::size_t open_descriptors() const;
  /// Its live children.
  std::vector<pid_t> children() const;

 private:
  TempDir capture_;
  std::string name_;
  pid_t pid_;
  std::optional<int> status_;
};

struct Outcome {
  int status;
  std::string out;
  std::string err;
};

/// Runs a command to its end.
Outcome run(std::vector<std::string> command, const ProcessOptions& options = {});

/// For a process that is not the test's child. A zombie counts as dead.
bool is_alive(pid_t pid);

/// Lets this process open `count` descriptors. False if the hard limit is too low.
bool allow_descriptors(std::size_t count);

}  // namespace sluice::test
