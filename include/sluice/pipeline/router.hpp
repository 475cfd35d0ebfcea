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

  // Returns false if the request would be answered before the content phase. Otherwise returns what `is_wanted` says of
  // the request as its content handler would see it. `asker` supplies the client and the connection.
  Task<bool> reaches(std::string_view host, std::string target, const Exchange& asker,
                     std::function<bool(Exchange&)> is_wanted) const;

 private:
  const VirtualServer* server_;
};

}  // namespace sluice
