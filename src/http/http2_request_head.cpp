#include "http/http2_request_head.hpp"

#include "http/head_scanner.hpp"
#include "http/request_head.hpp"

namespace sluice {

void Http2RequestHead::add(std::string_view name, std::string_view value, const HeadLimits& limits, Arena& arena,
                           Request& request) {
  const std::size_t line_size = name.size() + value.size() + 4;
  size_ += line_size;
  const bool is_pseudo = name.starts_with(':');
  count_ += is_pseudo ? 0 : 1;
  if (error_) return;
  if (line_size > limits.line || size_ > limits.total || count_ > limits.fields) {
    error_ = name == ":path" ? uri_too_long : head_too_large;
  } else if (name == "cookie") {
    cookies_.append(cookies_.empty() ? "" : "; ").append(value);
  } else if (!is_pseudo) {
    request.headers.add(arena.keep(name), arena.keep(value));
    if (name == "content-length") request.content_length = parse_integer<std::uint64_t>(value);
  } else if (name == ":method") {
    request.method = arena.keep(value);
  } else if (name == ":path") {
    request.target = arena.keep(value);
  } else if (name == ":authority") {
    authority_ = arena.keep(value);
  }
}

std::optional<Error> Http2RequestHead::finish(bool has_body, Arena& arena, Request& request) {
  request.version = 20;
  request.keep_alive = true;
  request.chunked = has_body && !request.content_length;
  request.line = arena.join({request.method, " ", request.target, " HTTP/2.0"});
  if (error_) return error_;
  if (!cookies_.empty()) request.headers.add("cookie", arena.keep(cookies_));
  const std::optional<std::string_view> host = request.headers.find("host");
  // The gateway and a backend might each believe a different one.
  if (host && !authority_.empty() && !equals_ignoring_case(*host, authority_))
    return errors::bad_request.saying("Host and :authority differ");
  if (!host && !authority_.empty()) request.headers.add("host", authority_);
  if (request.method == "CONNECT") return errors::method_not_allowed;
  if (!request.target.starts_with('/')) return errors::bad_request.saying("the request target is not a path");
  return interpret_request_head(request, arena);
}

}  // namespace sluice
