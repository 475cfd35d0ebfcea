#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sluice/http/message.hpp"
#include "sluice/net/dialer.hpp"
#include "sluice/net/tls.hpp"

// For the few requests that the gateway makes for itself, each on a connection of its own.
namespace sluice {

struct HttpUrl {
  // Absent unless it is an http:// or https:// URL with a host, and without a user.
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
  Duration timeout{5000};           // for all of it
  std::size_t most_body_bytes = 0;  // with 0, the body is not read
  std::vector<Field> fields;
  std::optional<std::string_view> body;
};

struct Fetched {
  // For a log, when this is not the answer that was wanted.
  std::string outcome() const { return status == 0 ? failure : "status " + std::to_string(status); }

  int status = 0;  // 0 on failure
  std::string body;
  std::string failure;
  Duration retry_after{0};
};

// A GET, or with a body a POST. Redirects are not followed.
Task<Fetched> fetch(Dialer& dialer, const Fetch& request);

}  // namespace sluice
