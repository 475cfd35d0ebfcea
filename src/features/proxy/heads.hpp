#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "features/proxy/settings.hpp"
#include "sluice/pipeline/exchange.hpp"

// What a request's head becomes on its way to the upstream, and the reply's on its way back.
namespace sluice::features::proxy {

// A `proxy_pass` URL, split.
struct Destination {
  // Absent unless the URL starts with "http://" or "https://" and names a host.
  static std::optional<Destination> of(std::string_view url);
  // $proxy_host
  std::string_view host_header() const;

  std::string_view url;
  std::string_view authority;  // "host:port", an upstream's name or "unix:PATH"
  std::string_view uri;        // empty to pass the request's own
  // The part of the request's URI that `uri` replaces, unless the URL has variables.
  std::optional<std::string_view> location_path;
  bool has_variables = false;
  bool secure = false;
};

struct RequestFraming {
  std::optional<std::uint64_t> content_length;
  bool chunked = false;
  std::string_view upgrade;  // the protocol to ask for
};

// What the client wants to switch to, if that is passed on: WebSocket, or what `proxy_set_header Upgrade` says.
std::string_view wanted_upgrade(Exchange& exchange, const ProxySettings& settings);

// Returns whether the head leaves the connection open for another request.
bool append_request_head(std::string& out, Exchange& exchange, const ProxySettings& settings,
                         const Destination& destination, const RequestFraming& framing);

void adopt_reply_head(const Response& reply, Exchange& exchange, const ProxySettings& settings,
                      const Destination& destination);

}  // namespace sluice::features::proxy
