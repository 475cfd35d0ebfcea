#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "sluice/base/descriptor.hpp"
#include "sluice/net/stream.hpp"

namespace sluice {

// How this process was started, so that a new binary can be started alike.
struct Invocation {
  static Invocation of(int argc, char** argv);

  std::string program;
  std::vector<std::string> arguments;
};

// A new binary, from its start until it is serving or has failed. Destroying this object earlier stops the process.
class Successor {
 public:
  // Throws std::system_error. `on_outcome` is told whether the successor is serving, and must not destroy this object.
  Successor(Loop& loop, const Invocation& invocation, std::function<void(bool)> on_outcome);
  ~Successor();

  pid_t pid() const { return pid_; }
  bool pending() const { return waiting_.running(); }

 private:
  Task<> wait(std::function<void(bool)> on_outcome);
  void kill() const;

  pid_t pid_ = 0;
  Descriptor process_;  // The descriptor is empty if the process had already ended.
  Stream ready_socket_;
  Task<> waiting_;
};

// Tells the process that started this process on USR2 that it can exit. Does nothing after an ordinary start.
void notify_predecessor();

}  // namespace sluice
