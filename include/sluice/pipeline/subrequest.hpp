#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sluice/pipeline/exchange.hpp"

// Requests that the gateway makes of its own locations. They skip the access phase, and are logged only under
// `log_subrequest on`.
namespace sluice {

// Runs a GET without a body, with the parent's header fields and variables, and drops the reply's body. The result
// lasts as long as the parent. It is null if the reply broke off or subrequests nest too deeply.
Task<Exchange*> run_subrequest(Exchange& parent, std::string_view uri);

// Sends a copy of the request to another path, with the same method and query, and drops the reply. A body goes with
// it if it is stored.
Task<> run_mirror(Exchange& parent, std::string_view path, bool with_body);

struct CapturedReply {
  int status = 0;
  std::vector<std::pair<std::string, std::string>> fields;
  std::string body;
  bool is_truncated = false;  // The reply broke off, or was larger than 16 MiB.
};

// Runs a GET of "/path?query" with variables of its own, and keeps the reply. `prepare` may change the request first.
// The result is absent if subrequests nest too deeply.
Task<std::optional<CapturedReply>> capture_subrequest(Exchange& parent, std::string_view uri,
                                                      std::function<void(Exchange&)> prepare);

// Starts `work` on a copy of the request, in the same location and with no client. The copy may outlive the original,
// and its reply is discarded. Returns false if this worker already has too many background requests.
bool spawn_background(const Exchange& original, std::function<Task<>(Exchange&)> work);

}  // namespace sluice
