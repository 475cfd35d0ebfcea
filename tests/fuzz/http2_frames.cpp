// Whatever frames a client sends, a request that is admitted reads the same once it is written as HTTP/1.1.

#include <sys/socket.h>
#include <unistd.h>

#include <list>

#include "fuzz.hpp"
#include "http/http2_request_head.hpp"
#include "sluice/base/descriptor.hpp"
#include "sluice/net/http2_session.hpp"

namespace sluice {
namespace {

void require_same_in_http1(const Request& request) {
  std::string text = std::string{request.method}.append(" ").append(request.target).append(" HTTP/1.1\r\n");
  for (const Field& field : request.headers) text.append(field.name).append(": ").append(field.value).append("\r\n");
  text += "\r\n";
  Arena arena;
  Request again;
  const Parsed parsed = MessageParser{}.parse_request_head(text, {}, arena, again);
  require(!parsed.error && parsed.consumed == text.size() && again.headers.size() == request.headers.size());
  require(again.target == request.target && again.content_length == request.content_length && !again.chunked);
}

// It answers each request with the request's own body.
class Echo final : public Http2Channel {
 public:
  Echo(Http2Session& session, std::int32_t stream_id) { attach(session, stream_id); }
  ~Echo() override { detach(); }

  void advance() {
    if (!input_has_ended() || is_closed() || std::exchange(has_replied_, true)) return;
    Http2Fields fields;
    fields.add(":status", "200");
    nghttp2_submit_response(session().native(), id(), fields.data(), fields.size(), data_provider());
    set_trailers(request_.headers);
    queue_output(take_input(), true, forever);
  }

 private:
  void on_field(std::string_view name, std::string_view value) override {
    if (!has_head_) head_.add(name, value, {.line = 1000, .total = 2000}, arena_, request_);
  }
  void on_fields_end() override {
    if (!std::exchange(has_head_, true) && !head_.finish(!input_has_ended(), arena_, request_))
      require_same_in_http1(request_);
  }

  Arena arena_;
  Request request_;
  Http2RequestHead head_;
  bool has_head_ = false;
  bool has_replied_ = false;
};

class Server final : public Http2Session {
 public:
  Server(Loop& loop, Stream& socket) : Http2Session(loop, socket, Role::server, 2000) {
    nghttp2_submit_settings(native(), NGHTTP2_FLAG_NONE, nullptr, 0);
  }
  using Http2Session::run;

 private:
  void on_new_stream(std::int32_t id) override { streams_.emplace_back(*this, id); }
  void after_events() override {
    for (Echo& stream : streams_) stream.advance();
    streams_.remove_if([](const Echo& stream) { return stream.is_closed(); });
  }

  std::list<Echo> streams_;
};

}  // namespace

void try_input(std::string_view input) {
  static Loop loop;
  int ends[2];
  require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
  Stream socket{loop, ends[0]};
  const Descriptor client{ends[1]};
  Server server{loop, socket};
  const std::string preface = std::string{NGHTTP2_CLIENT_MAGIC}.append("\0\0\0\4\0\0\0\0\0", 9);
  const Task<> serving = server.run(preface);
  for (const std::string_view half : {input.substr(0, input.size() / 2), input.substr(input.size() / 2)}) {
    require(::write(client.get(), half.data(), half.size()) >= 0);
    loop.poll();
  }
}

}  // namespace sluice
