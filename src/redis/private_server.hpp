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

namespace sluice::redis {

// A redis-server that Sluice runs for itself: one for data, or one for cached pages that keeps no file.
class PrivateServer {
 public:
  enum class Kind { data, cache };

  PrivateServer(std::filesystem::path folder, Kind kind);
  // Stops the server, and waits until it has written its data, unless a new binary has taken it over.
  ~PrivateServer();

  std::string socket_path() const;
  // Returns once Redis answers or has failed to load its file, and from then on restarts it if it dies. The second
  // time it only sets the limit. Throws std::runtime_error.
  void start(std::uint64_t most_bytes);

 private:
  bool adopt();
  void start_afresh();
  void lock_folder();
  void launch();
  bool may_launch();
  void explain_failure(const std::string& end);
  std::vector<std::string> settings() const;
  void apply_settings() const;
  void wait_until_it_answers();
  void supervise();
  // Absent if it is still running after that time; otherwise how it ended.
  std::optional<std::string> wait_for_exit(int milliseconds);
  void terminate();

  std::filesystem::path folder_;
  Kind kind_;
  std::string name_;  // of its socket, log and lock
  std::atomic<std::uint64_t> most_bytes_{0};
  std::string last_complaint_;
  Descriptor lock_;
  Descriptor lifeline_held_;  // the kernel sends Redis SIGTERM when this end of the pipe closes
  Descriptor lifeline_given_;
  Descriptor process_;
  Descriptor stop_;
  std::list<handover::Offer> offers_;
  std::thread supervisor_;
};

}  // namespace sluice::redis
