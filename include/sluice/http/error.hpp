#pragma once

#include <string_view>

namespace sluice {

enum class Fault { client, gateway, upstream, redis };

// Why a request failed. Exchange::fail() turns it into a reply. The texts must outlive the request.
struct Error {
  int status;
  std::string_view label;
  std::string_view message;
  Fault fault = Fault::client;

  constexpr Error saying(std::string_view cause) const { return {status, label, cause, fault}; }
};

namespace errors {
inline constexpr Error plain_http{400, "plain_http", "a plain HTTP request was sent to an HTTPS port"};
inline constexpr Error no_certificate{400, "no_certificate", "a client certificate is required"};
inline constexpr Error bad_certificate{400, "bad_certificate", "the client's certificate failed"};
inline constexpr Error bad_request{400, "bad_request", "Bad Request"};
inline constexpr Error forbidden{403, "forbidden", "Forbidden"};
inline constexpr Error not_found{404, "not_found", "Not Found"};
inline constexpr Error method_not_allowed{405, "method_not_allowed", "Method Not Allowed"};
inline constexpr Error request_timeout{408, "request_timeout", "the request did not arrive in time"};
inline constexpr Error body_too_large{413, "body_too_large", "the request body is larger than client_max_body_size"};
inline constexpr Error client_left{499, "client_left", "the client closed the connection"};
inline constexpr Error internal{500, "internal_error", "Internal Server Error", Fault::gateway};
inline constexpr Error body_lost{500, "body_lost", "part of the request body was read and then dropped",
                                 Fault::gateway};
inline constexpr Error redis_unavailable{503, "redis_unavailable", "Redis is unavailable", Fault::redis};
}  // namespace errors

}  // namespace sluice
