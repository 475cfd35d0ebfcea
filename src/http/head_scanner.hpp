#pragma once

#include <optional>
#include <string_view>

#include "sluice/http/codec.hpp"
#include "sluice/http/error.hpp"

namespace sluice {

inline constexpr Error head_too_large{400, "headers_too_large", "the header fields are too large or too many"};
inline constexpr Error uri_too_long{414, "uri_too_long", "the request line is too long"};

// Finds where a head, or a last chunk with its trailers, ends. It enforces what Beast does not: exact limits and no
// folded lines. Each byte is looked at once, however the input is split.
class HeadScanner {
 public:
  struct Result {
    std::size_t size = 0;  // The size is 0 until the empty line has arrived.
    std::optional<Error> error;
  };

  Result scan(std::string_view input, const HeadLimits& limits);
  // The first line without its line end, or empty text until that line is complete.
  std::string_view first_line(std::string_view input) const { return input.substr(0, first_line_size_); }

  // Whether a line has ended without a CR, which RFC 9112 lets a recipient accept and Beast does not.
  bool saw_bare_line_feed() const { return saw_bare_line_feed_; }

 private:
  Error too_long() const;

  std::size_t searched_ = 0;
  std::size_t line_start_ = 0;
  std::size_t lines_ = 0;
  std::size_t first_line_size_ = 0;
  bool saw_bare_line_feed_ = false;
};

}  // namespace sluice
