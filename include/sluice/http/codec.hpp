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

// HTTP/1.1 as bytes, with no I/O.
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

// Reads one message at a time: its head, then its body. Offer the input again, less what was consumed and plus
// what has arrived since, until the part is complete. After an error the connection is of no further use.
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

  // Abandons a head that was only partly offered.
  void reset();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

// Adds the fields of Parsed::trailers, with their text copied into the arena. Lines that are no field are left out.
void read_trailers(std::string_view lines, Arena& arena, Headers& trailers);

// Control characters in the value are percent-encoded, so that it cannot end its line.
void append_field(std::string& out, std::string_view name, std::string_view value);

// Frames a body as chunks. The line end after one chunk's data is sent with the data when that is copied, and
// otherwise ahead of the next chunk, so that large pieces need no copy.
class BodyFramer {
 public:
  BodyFramer() = default;
  explicit BodyFramer(bool chunked) : chunked_(chunked) {}

  // Appends to `out`, and returns what is to be written after it.
  std::string_view frame(std::string& out, std::string_view piece, bool last, const Headers* trailers = nullptr);
  // Appends what must precede a piece of this size that the caller writes itself.
  void begin_piece(std::string& out, std::uint64_t size);

 private:
  bool chunked_ = false;
  bool owes_line_end_ = false;
};

// Tells the fields that describe one connection, and so are not forwarded.
class HopByHop {
 public:
  explicit HopByHop(const Headers& headers);
  bool contains(std::string_view name) const;

 private:
  std::vector<std::string> named_;  // by Connection; lower case and sorted
};

}  // namespace sluice
