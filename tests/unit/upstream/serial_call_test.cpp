// One call to a server, which the test plays on the other end of a socket pair.

#include "upstream/serial_call.hpp"

#include <sys/socket.h>

#include <gtest/gtest.h>

#include "unit/support/fake_clock.hpp"
#include "unit/support/fake_request.hpp"

namespace sluice::upstream {
namespace {

struct SocketPair {
  explicit SocketPair(Loop& loop) {
    int ends[2];
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends);
    connection.emplace(Stream{loop, ends[0]}, make_http1_codec);
    connection->codec->begin_request({}, false);
    server = Descriptor{ends[1]};
  }

  std::optional<Connection> connection;
  Descriptor server;
};

// The body, or "failed".
Task<std::string> receive_reply(Call& call, Connection& connection) {
  Arena arena;
  std::optional<Failure> failure;
  while (!failure && connection.head.status < 200) failure = co_await call.receive_head(arena);
  std::string body;
  while (!failure) {
    const Parsed parsed = call.take_body();
    if (parsed.error) break;
    body += parsed.data;
    if (parsed.complete) co_return body;
    if (!call.try_receive_more()) failure = co_await call.receive_more();
  }
  co_return "failed";
}

TEST(SerialCall, AReplyThatIsCutAtAnyByteFailsAndOnlyTheWholeOneSucceeds) {
  for (const std::string_view reply :
       {"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nA: b\r\n\r\n",
        "HTTP/1.1  200\nTransfer-Encoding: chunked\n\n2 \nhe\n3\nllo\n0\n\n"}) {
    for (std::size_t size = 0; size <= reply.size(); ++size) {
      FakeRequest request;
      SocketPair sockets{request.loop()};
      const CallLimits limits;
      SerialCall call{*sockets.connection, limits, {.last = true}, nullptr};
      const Task<std::string> receiving = receive_reply(call, *sockets.connection);
      for (const char byte : reply.substr(0, size)) {
        ASSERT_EQ(::write(sockets.server.get(), &byte, 1), 1);
        request.loop().poll();
      }
      sockets.server = Descriptor{};
      ASSERT_EQ(request.finish(receiving), size == reply.size() ? "hello" : "failed") << reply.substr(0, size);
    }
  }
}

TEST(SerialCall, TheWaitForAReplyStartsOnlyWhenTheRequestHasBeenSent) {
  FakeClock clock;
  for (const bool is_sent : {true, false}) {
    FakeRequest request;
    SocketPair sockets{request.loop()};
    const CallLimits limits{.read_timeout = Duration{1000}};
    SerialCall call{*sockets.connection, limits, {.data = "start", .last = is_sent}, &request.exchange.body};
    const Task<std::optional<Failure>> head = call.receive_head(request.exchange.arena);
    clock.advance(request.loop(), Duration{999});
    EXPECT_TRUE(head.running());
    clock.advance(request.loop(), Duration{1});
    EXPECT_EQ(head.running(), !is_sent);
  }
}

}  // namespace
}  // namespace sluice::upstream
