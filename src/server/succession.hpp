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

// A new binary, from its start until it serves or has failed. One that is destroyed before that is stopped.
class Successor {
 public:
  // Throws std::system_error. `on_outcome` is told whether it is serving, and must not destroy it.
  Successor(Loop& loop, const Invocation& invocation, std::function<void(bool)> on_outcome);
  ~Successor();

  pid_t pid() const { return pid_; }
  bool pending() const { return waiting_.running(); }

 private:
  Task<> wait(std::function<void(bool)> on_outcome);
  void kill() const;

  pid_t pid_ = 0;
  Descriptor process_;  // empty if it had already gone
  Stream word_;
  Task<> waiting_;
};

// Tells the process that started this one by USR2 that it can go. Does nothing if none did.
void relieve_predecessor();

}  // namespace sluice
