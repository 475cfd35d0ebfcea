#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sluice/base/arena.hpp"
#include "sluice/http/error.hpp"
#include "sluice/http/message.hpp"

// This header parses and writes HTTP/1.1. Nothing here does I/O.
namespace sluice {

struct HeadLimits {
  std::size_t line = 8 * 1024;
  std::size_t total = 32 * 1024;
  std::size_t fields = 1000;
};

struct Parsed {
  std::size_t consumed = 0;
  bool complete = false;
  std::string_view data;      // The decoded body bytes are inside the input.
  std::string_view trailers;  // The lines after a reply's last chunk are inside the input too.
  std::optional<Error> error;
};

// Parses one message at a time: its head, then its body. Call it again with the unconsumed input and any new bytes
// until the part is complete. After an error, the connection must be closed.
class MessageParser {
 public:
  MessageParser();
  ~MessageParser();

  // A head's text is copied into the arena.
  Parsed parse_request_head(std::string_view input, const HeadLimits& limits, Arena& arena, Request& request);
  Parsed parse_response_head(std::string_view input, bool answers_head_request, Arena& arena, Response& response,
                             std::size_t largest_head = 64 * 1024);
  // Decodes in place. A request's trailers are dropped.
  Parsed parse_body(std::span<char> input);

  bool body_complete() const;
  bool body_ends_at_close() const;
  bool keep_alive() const;

  // Discards a partly parsed head.
  void reset();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Adds the fields of Parsed::trailers, with their text copied into the arena. Malformed lines are skipped.
void read_trailers(std::string_view lines, Arena& arena, Headers& trailers);

// Control characters in the value are percent-encoded, so that it cannot end its line.
void append_field(std::string& out, std::string_view name, std::string_view value);
// The value with the same encoding, for a protocol that has no lines.
std::string_view safe_field_value(std::string_view value, Arena& arena);

// Frames a body as chunks. The line end after one chunk's data is sent with the data when that is copied, and
// otherwise ahead of the next chunk, so that large pieces need no copy.
class BodyFramer {
 public:
  BodyFramer() = default;
  explicit BodyFramer(bool chunked) : chunked_(chunked) {}

  // Appends framing to `out`, and returns the bytes that must be written after `out`.
  std::string_view frame(std::string& out, std::string_view piece, bool last, const Headers* trailers = nullptr);
  // Appends what must precede a piece of this size that the caller writes itself.
  void begin_piece(std::string& out, std::uint64_t size);

 private:
  bool chunked_ = false;
  bool owes_line_end_ = false;
};

// Recognises hop-by-hop headers, which describe one connection and are not forwarded.
class HopByHop {
 public:
  explicit HopByHop(const Headers& headers);
  bool contains(std::string_view name) const;

 private:
  std::vector<std::string> named_;  // Connection names these headers. They are in lower case and sorted.
};

}  // namespace sluice
