#pragma once

#include <nghttp2/nghttp2.h>

#include "support/harness.hpp"

namespace sluice::test {

/// An HTTP/2 connection on which a test sends the frames itself.
class Http2Client : public Connection {
 public:
  explicit Http2Client(int port, const std::string& settings = "") : Connection{port} {
    send(std::string{Http2Endpoint::preface} + serialize(Frame{Frame::settings, 0, 0, settings}));
    synchronise();
    synchronise();
  }

  static Headers fields(const std::string& path = "/", const std::string& method = "GET") {
    return {{":method", method}, {":scheme", "http"}, {":authority", "localhost"}, {":path", path}};
  }

  Frame head(std::uint32_t stream, const Headers& list = fields(),
             std::uint8_t flags = Frame::end_stream | Frame::end_headers) {
    return {Frame::headers, flags, stream, endpoint.encode(list)};
  }
  /// The head of a request whose body is still to come.
  Frame open_head(std::uint32_t stream, const std::string& path = "/") {
    return head(stream, fields(path, "POST"), Frame::end_headers);
  }

  void write(const std::vector<Frame>& frames) {
    std::string bytes;
    for (const Frame& frame : frames) bytes += serialize(frame);
    try_send(bytes);
  }

  const Frame& read() { return last_ = endpoint.read_frame(*this); }
  const Frame& read_until(Frame::Type type) {
    while (read().type != type) {
    }
    return last_;
  }
  Response response(std::uint32_t stream) { return endpoint.finish(*this, stream); }

  /// Reads up to the first RST_STREAM or GOAWAY, and gives text such as "GOAWAY PROTOCOL_ERROR".
  std::string error() {
    while (read().type != Frame::reset && last_.type != Frame::goaway) {
    }
    const bool is_reset = last_.type == Frame::reset;
    return fmt::format("{} {}", is_reset ? "RST_STREAM" : "GOAWAY",
                       nghttp2_http2_strerror(last_.number(is_reset ? 0 : 4)));
  }

  /// Makes a round trip, and gives the frames that came before its end.
  std::vector<Frame> synchronise() {
    write({{Frame::ping, 0, 0, "12345678"}});
    std::vector<Frame> frames;
    while (read().type != Frame::ping || last_.payload != "12345678") frames.push_back(last_);
    return frames;
  }

  Http2Endpoint endpoint;

 private:
  Frame last_;
};

}  // namespace sluice::test
