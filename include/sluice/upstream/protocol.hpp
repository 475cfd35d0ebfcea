#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "sluice/http/codec.hpp"

namespace sluice {
class Exchange;
}

namespace sluice::upstream {

// How a request and its body will be sent.
struct RequestFraming {
  std::optional<std::uint64_t> content_length;
  bool chunked = false;
  std::string_view upgrade;  // This names the protocol that the server is asked to switch to, if any.
  std::string_view method;
};

// One protocol's bytes on one connection. It does no I/O, and handles one request at a time.
class Codec {
 public:
  virtual ~Codec() = default;

  virtual void begin_request(const RequestFraming& framing, bool is_head) = 0;
  // Appends framing to `out`, and returns the bytes that must be written after `out`.
  virtual std::string_view encode_body(std::string& out, std::string_view piece, bool last) = 0;
  // These work as MessageParser's do. A 1xx is a whole head, and another follows it.
  virtual Parsed decode_head(std::string_view input, std::size_t largest_head, Arena& arena, Response& head) = 0;
  virtual Parsed decode_body(std::span<char> input) = 0;
  virtual bool body_ends_at_close() const = 0;
  // Whether the server closes in the same way when its application has failed in the middle of such a body.
  virtual bool close_may_hide_failure() const { return false; }
  // Whether the reply leaves the connection open for another request.
  virtual bool keeps_alive() const = 0;
  // What the server has sent for the error log since the last call.
  virtual std::string take_diagnostics() { return {}; }
};

using CodecFactory = std::unique_ptr<Codec> (*)();

std::unique_ptr<Codec> make_http1_codec();

// A request's head for HTTP/2. The upstream layer adds the method, the scheme and the length.
struct Http2Head {
  std::string_view authority;
  std::string path;
  Headers fields;
};

// What a feature such as the proxy supplies to speak to an upstream. The upstream layer does everything else.
class Protocol {
 public:
  virtual ~Protocol() = default;

  // Null stands for HTTP/2, whose connections are shared. Such a protocol gives http2_head() and not append_head().
  virtual CodecFactory codec() const = 0;
  // Whether a body can be sent before its length is known.
  virtual bool can_stream_unknown_length() const = 0;
  // The protocol that the request asks to switch to, or empty.
  virtual std::string_view wanted_upgrade(Exchange& /*exchange*/) const { return {}; }
  // Returns whether the head leaves the connection open for another request.
  virtual bool append_head(std::string& /*out*/, Exchange& /*exchange*/, const RequestFraming& /*framing*/) const {
    return false;
  }
  virtual Http2Head http2_head(Exchange& /*exchange*/) const { return {}; }
  // Whether diagnostics that came before a reply's head make the reply invalid.
  virtual bool is_fatal(std::string_view /*diagnostics*/) const { return false; }
  // The value that the client gets for a header field of the reply.
  virtual std::string_view value_for_client(const Field& field, Exchange& /*exchange*/) const { return field.value; }
};

}  // namespace sluice::upstream
