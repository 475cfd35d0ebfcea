#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "sluice/base/descriptor.hpp"

// Passes open descriptors, by name, to the binary that replaces this process. Only is_primary() may be called outside
// the main thread.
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

// Reads the descriptors that a predecessor passed. Returns whether a predecessor started this process.
bool receive();
// The result is empty unless the predecessor offered this name.
Descriptor take(const std::string& name);
void close_untaken();

// Whether this process is responsible for removing shared files and for supervising the private Redis. The
// responsibility moves from the old process to its successor when the successor is ready.
bool is_primary();
void set_primary(bool value);

}  // namespace sluice::handover
