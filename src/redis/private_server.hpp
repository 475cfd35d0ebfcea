#pragma once

#include <sys/types.h>

#include <atomic>
#include <filesystem>
#include <list>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/handover.hpp"
#include "sluice/base/clock.hpp"

namespace sluice::redis {

// A redis-server that Sluice runs for itself, either for persistent data or for cached pages without persistence.
class PrivateServer {
 public:
  enum class Kind { data, cache };

  PrivateServer(std::filesystem::path folder, Kind kind);
  // Stops the server, and waits until it has written its data, unless a new binary has taken it over.
  ~PrivateServer();

  std::string socket_path() const;
  // Returns once Redis answers or has failed to load its files, and restarts Redis whenever it dies afterwards. Later
  // calls only change the memory limit. Throws std::runtime_error.
  void start(std::uint64_t most_bytes);

 private:
  bool adopt();
  void start_new_process();
  void lock_folder();
  void launch();
  bool may_launch();
  void log_start_failure(const std::string& end);
  std::vector<std::string> settings() const;
  void apply_settings() const;
  void wait_until_it_answers(Instant deadline);
  void supervise();
  // Returns how the process ended, or nothing if it is still running after the given time.
  std::optional<std::string> wait_for_exit(int milliseconds);
  void terminate();

  std::filesystem::path folder_;
  Kind kind_;
  std::string name_;  // The socket, log and lock files are named after this.
  std::atomic<std::uint64_t> most_bytes_{0};
  std::string last_logged_error_;
  bool has_loaded_ = false;
  Descriptor lock_;
  Descriptor shutdown_pipe_write_;  // The kernel sends Redis SIGTERM when this end of the pipe closes.
  Descriptor shutdown_pipe_read_;
  Descriptor process_;
  Descriptor stop_;
  std::list<handover::Offer> offers_;
  std::thread supervisor_;
};

}  // namespace sluice::redis
