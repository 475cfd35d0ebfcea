#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "sluice/base/descriptor.hpp"

// What one Sluice passes to the binary that replaces it: open descriptors, by name. All of it is for the main thread,
// but for in_charge().
namespace sluice::handover {

// Passes a descriptor to any successor, for as long as this object lives.
class Offer {
 public:
  Offer(std::string name, const Descriptor& descriptor);
  Offer(const Offer&) = delete;
  ~Offer();

 private:
  std::string name_;
  int descriptor_;
};

// Starts the successor with every descriptor on offer. It is not a child of this process. Throws std::system_error.
pid_t start_successor(const std::string& program, const std::vector<std::string>& arguments);

// Reads what a predecessor passed, if one started this process. Returns whether one did.
bool receive();
// Empty unless the predecessor offered this name.
Descriptor take(const std::string& name);
void close_untaken();

// Whether it falls to this process to remove shared files and to look after the private Redis. It does not until a
// successor is ready, and no longer does for the process that it replaced.
bool in_charge();
void set_in_charge(bool value);

}  // namespace sluice::handover
