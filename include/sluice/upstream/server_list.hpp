#pragma once

#include <string>
#include <vector>

#include "sluice/base/clock.hpp"

namespace sluice::upstream {

// The servers of one `upstream` block. Any thread may use it, also after the configuration has gone.
class ServerList {
 public:
  struct Server {
    std::string address;
    int weight;
    int max_fails;
    Duration fail_timeout;
    bool is_backup;
    bool is_down;
    int failures;
    int active_requests;
  };

  virtual ~ServerList() = default;
  virtual std::vector<Server> list() const = 0;
  // The change lasts until the next reload.
  virtual void set_down(std::size_t server, bool is_down) = 0;
};

}  // namespace sluice::upstream
