#include "sluice/upstream/protocol.hpp"

namespace sluice::upstream {
namespace {

class Http1Codec final : public Codec {
 public:
  void begin_request(const RequestFraming& framing, bool is_head) override {
    framer_ = BodyFramer{framing.chunked};
    is_head_ = is_head;
  }
  std::string_view encode_body(std::string& out, std::string_view piece, bool last) override {
    return framer_.frame(out, piece, last);
  }
  Parsed decode_head(std::string_view input, std::size_t largest_head, Arena& arena, Response& head) override {
    return parser_.parse_response_head(input, is_head_, arena, head, largest_head);
  }
  Parsed decode_body(std::span<char> input) override { return parser_.parse_body(input); }
  bool body_ends_at_close() const override { return parser_.body_ends_at_close(); }
  bool keeps_alive() const override { return parser_.keep_alive(); }

 private:
  BodyFramer framer_;
  MessageParser parser_;
  bool is_head_ = false;
};

}  // namespace

std::unique_ptr<Codec> make_http1_codec() { return std::make_unique<Http1Codec>(); }

}  // namespace sluice::upstream
