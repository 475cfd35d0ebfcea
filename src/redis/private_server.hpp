#pragma once

#include <sys/types.h>

#include <filesystem>
#include <list>
#include <optional>
#include <string>
#include <thread>

#include "base/handover.hpp"

namespace sluice::redis {

// The redis-server that Sluice runs for itself when the configuration names none.
class PrivateServer {
 public:
  explicit PrivateServer(std::filesystem::path folder) : folder_(std::move(folder)) {}
  // Stops the server, and waits until it has written its data, unless a new binary has taken it over.
  ~PrivateServer();

  std::string socket_path() const;
  // Returns once Redis answers, and from then on restarts it if it dies. Does nothing the second time. Throws
  // std::runtime_error.
  void start();

 private:
  bool adopt();
  void start_afresh();
  void lock_folder();
  void launch();
  void wait_until_it_answers();
  void supervise();
  // Absent if it is still running after that time; otherwise how it ended.
  std::optional<std::string> wait_for_exit(int milliseconds);
  void terminate();

  std::filesystem::path folder_;
  Descriptor lock_;
  Descriptor lifeline_held_;  // the kernel sends Redis SIGTERM when this end of the pipe closes
  Descriptor lifeline_given_;
  Descriptor process_;
  Descriptor stop_;
  std::list<handover::Offer> offers_;
  std::thread supervisor_;
};

}  // namespace sluice::redis
