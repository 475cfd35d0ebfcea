#pragma once

#include <functional>
#include <string>

#include "sluice/base/task.hpp"

namespace sluice {

class Exchange;
struct VirtualServer;

// Answers where one server would send a GET. It calls only Handler::predict(), so asking has no side effects.
class Router {
 public:
  explicit Router(const VirtualServer& server) : server_(&server) {}

  // False if the request would be answered before any content. Otherwise `is_wanted` decides, and is shown the request
  // as its content handler would be. `asker` supplies the client and the connection.
  Task<bool> reaches(std::string_view host, std::string target, const Exchange& asker,
                     std::function<bool(Exchange&)> is_wanted) const;

 private:
  const VirtualServer* server_;
};

}  // namespace sluice
