#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/base/address.hpp"
#include "sluice/base/arena.hpp"
#include "sluice/base/clock.hpp"
#include "sluice/http/message.hpp"
#include "sluice/pipeline/template.hpp"

struct ssl_st;

// The plain data that an Exchange is made of.
namespace sluice {

struct ProxyHeader;
struct Route;
struct VirtualServer;

// The connection that a request came on.
struct ConnectionInfo {
  Endpoint remote;
  Endpoint local;
  std::string remote_text;
  std::uint64_t number = 0;
  std::uint64_t requests = 0;
  std::shared_ptr<const ProxyHeader> proxy_header;  // This is null without the PROXY protocol.
  ssl_st* tls = nullptr;
  bool plain_http_on_tls_port = false;
  // Names the rules by which the handshake checked the client's certificate, and is empty if it checked none.
  std::string client_check;
  // What the handshake's scripts left in their context, for the scripts of each request. It is null if they left
  // nothing.
  std::shared_ptr<const std::string> script_context;
  Instant opened;
  bool is_pipelined = false;  // The latest request arrived before the one ahead of it had been answered.
};

// The client that sent the request. The real-address directives may replace the connection's address.
struct Client {
  IpAddress address;
  std::uint16_t port = 0;
  std::string_view text;
  Sources checked_by = 0;        // These kinds of authentication and script have let the request pass.
  bool check_abstained = false;  // The latest access check neither granted nor refused, which matters to `satisfy any`.
};

// Where the request is, and how it got there.
struct Routing {
  const VirtualServer* server = nullptr;
  const Route* route = nullptr;
  std::string_view named_location;  // The next reroute goes here, if it is not empty.
  int status_override = 0;          // Unless this is 0, it replaces the status of an error page's own reply.
  int internal_redirects = 0;
  bool restarts = false;  // The next reroute starts at the server's rewrite phase.
  bool in_error_page = false;
  bool may_use_error_page = true;
  bool may_enter_internal_locations = false;
};

// How a backend dealt with a request.
struct BackendOutcome {
  int status = 0;
  bool broke_off = false;  // The backend gave no whole answer, so the status is the gateway's own.
};

// What has become of the request beyond the gateway: at an upstream, a database or a script. Sales and the cache decide
// from it whether a write may have happened.
struct BackendState {
  bool was_reached = false;        // The backend may have acted on the request. An error page resets this.
  bool made_reply = false;         // Exchange::response is an upstream's own.
  bool subrequest_wrote = false;   // A subrequest that was not a GET or HEAD has reached a backend.
  bool is_order = false;           // The request is never sent twice, and never answered from a cache.
  bool sent_invalid_head = false;  // The last server that was tried answered, but not in its protocol.
  // The outcome before an error page or an X-Accel-Redirect took over.
  std::optional<BackendOutcome> earlier_outcome;
};

struct ByteCounts {
  std::uint64_t received = 0;
  std::uint64_t sent = 0;
  std::uint64_t body_sent = 0;
  bool is_reply_complete = false;
};

// The values that a request has given to variables.
class VariableValues {
 public:
  Value find(const Variable& variable) const {
    if (shared_with_) return shared_with_->find(variable);
    for (const auto& [known, value] : assigned_) {
      if (known == &variable) return value;
    }
    return std::nullopt;
  }
  // The value must last as long as the request.
  void assign(const Variable& variable, std::string_view value);
  // Makes this request read and assign the other request's variables. `arena` belongs to the other request.
  void share_with(VariableValues& other, Arena& arena);
  // Copies every value that `other` can see, with its text, into `arena`.
  void copy_from(const VariableValues& other, Arena& arena);
  void reset() {
    assigned_.clear();
    if (has_captures) captures = {};
    has_captures = false;
  }

  std::array<std::string_view, 10> captures;  // These are $0 to $9 of the latest regular expression that matched.
  bool has_captures = false;

 private:
  std::vector<std::pair<const Variable*, std::string_view>> assigned_;
  VariableValues* shared_with_ = nullptr;
  Arena* shared_arena_ = nullptr;
};

}  // namespace sluice
