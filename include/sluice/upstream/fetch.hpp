#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sluice/http/message.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/net/tls.hpp"

// This is an HTTP client for the few requests that the gateway makes for itself. Each uses a new connection.
namespace sluice {

struct HttpUrl {
  // The result is absent unless the text is an http:// or https:// URL that has a host and no user.
  static std::optional<HttpUrl> parse(std::string_view text);

  bool secure = false;
  HostPort server;
  std::string authority;
  std::string target;
};

struct Fetch {
  std::string_view host;
  std::string_view target;
  const TlsContext* tls = nullptr;
  std::string tls_name;
  Duration timeout{5000};           // The timeout covers the whole request.
  std::size_t most_body_bytes = 0;  // If this is 0, the body is not read.
  std::vector<Field> fields;
  std::optional<std::string_view> body;
  bool uses_http2 = false;
};

struct Fetched {
  // Describes the failure or the status, for a log message.
  std::string outcome() const { return status == 0 ? failure : "status " + std::to_string(status); }

  // A header field or a trailer of the reply, or empty text.
  std::string_view field(std::string_view name) const;

  int status = 0;  // The status is 0 on failure.
  std::string body;
  std::string failure;
  Duration retry_after{0};
  std::vector<std::pair<std::string, std::string>> fields;
};

// Sends a GET, or a POST if the request has a body. Redirects are not followed.
Task<Fetched> fetch(Dialer& dialer, const Fetch& request);

}  // namespace sluice
