#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "support/http_message.hpp"

struct nghttp2_hd_deflater;
struct nghttp2_hd_inflater;

namespace sluice::test {

struct Frame {
  enum Type : std::uint8_t {
    data,
    headers,
    priority,
    reset,
    settings,
    push_promise,
    ping,
    goaway,
    window_update,
    continuation
  };
  enum Flag : std::uint8_t { end_stream = 1, ack = 1, end_headers = 4, padded = 8, has_priority = 32 };

  std::uint8_t type = data;
  std::uint8_t flags = 0;
  std::uint32_t stream = 0;
  std::string payload;
  Headers fields;  ///< A received HEADERS frame has them decoded, with those of its CONTINUATION frames.

  /// The 32-bit number at this offset of the payload.
  std::uint32_t number(std::size_t offset = 0) const;
};

std::string serialize(const Frame& frame);
std::string big_endian(std::uint32_t number);
/// One entry of a SETTINGS frame.
std::string setting(std::uint16_t id, std::uint32_t value);

/// The client's side of an HTTP/2 connection, written frame by frame so that a test can also break the protocol. Only
/// HPACK comes from libnghttp2.
class Http2Endpoint {
 public:
  static constexpr std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
  static constexpr std::uint32_t largest_window = 0x7fff'ffff;

  Http2Endpoint();

  std::string encode(const Headers& fields);
  /// Reads one frame, and acknowledges it if the protocol requires that.
  Frame read_frame(Connection& connection);

  /// Sends the preface, and opens the windows as wide as they go.
  void open(Connection& connection);
  /// Returns the stream's number.
  std::uint32_t start(Connection& connection, const Request& request);
  /// Throws ConnectionClosed if the stream is reset. After a GOAWAY, the response has "Connection: close".
  Response finish(Connection& connection, std::uint32_t stream);

 private:
  struct Stream {
    Response response{.status = 0};
    std::int64_t window_used = 0;
    bool has_ended = false;
    std::optional<std::uint32_t> reset_code;
  };

  Headers decode(std::string_view block);
  void record(const Frame& frame);
  void send_head(Connection& connection, std::uint32_t stream, const Request& request);

  std::shared_ptr<nghttp2_hd_deflater> deflater_;
  std::shared_ptr<nghttp2_hd_inflater> inflater_;
  std::map<std::uint32_t, Stream> streams_;
  std::uint32_t next_stream_ = 1;
  std::int64_t initial_window_ = 65'535;
  std::int64_t connection_window_ = 65'535;
  bool is_going_away_ = false;
};

}  // namespace sluice::test
