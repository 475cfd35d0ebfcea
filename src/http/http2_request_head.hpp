#pragma once

#include <optional>
#include <string>

#include "sluice/http/codec.hpp"

namespace sluice {

// Builds a Request from the fields of an HTTP/2 request, so that it reads as an HTTP/1 request does. libnghttp2 has
// already refused illegal characters, connection-specific fields and misplaced pseudo-fields.
class Http2RequestHead {
 public:
  // Fields past the limits are not stored.
  void add(std::string_view name, std::string_view value, const HeadLimits& limits, Arena& arena, Request& request);
  std::optional<Error> finish(bool has_body, Arena& arena, Request& request);
  // The size that the fields would have in HTTP/1.
  std::size_t size() const { return size_; }

 private:
  std::string_view authority_;
  std::string cookies_;
  std::size_t size_ = 0;
  std::size_t count_ = 0;
  std::optional<Error> error_;
};

}  // namespace sluice
