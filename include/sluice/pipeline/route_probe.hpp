#pragma once

#include <functional>
#include <string_view>

namespace sluice {

class Exchange;
struct VirtualServer;

// Finds where one server would send a GET, by running its rewriting and `try_files` and nothing else.
class RouteProbe {
 public:
  explicit RouteProbe(const VirtualServer& server) : server_(&server) {}

  // False if it is answered before any content. Otherwise `judge` is shown it as its content handler would be.
  bool reaches(std::string_view host, std::string_view target, Exchange& asker,
               const std::function<bool(Exchange&)>& judge) const;

 private:
  const VirtualServer* server_;
};

}  // namespace sluice
