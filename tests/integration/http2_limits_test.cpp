// Each way of making an HTTP/2 connection costly meets a limit, and other clients are still served.

#include "support/http2_client.hpp"

namespace sluice::test {
namespace {

class Http2Limits : public Test {
 protected:
  void TearDown() override { EXPECT_EQ(gateway.get("/hello").body, "hello"); }

  /// Sends up to 20,000 rounds of frames, and gives the round at which the gateway had ended the connection.
  static int rounds_until_ended(Http2Client& client, const std::function<std::vector<Frame>(std::uint32_t)>& round) {
    int count = 0;
    try {
      for (bool is_told = false; count < 20'000 && !is_told; ++count) {
        client.write(round(2 * count + 3));
        if (count % 50 == 49) is_told = std::ranges::count(client.synchronise(), Frame::goaway, &Frame::type) > 0;
      }
    } catch (const ConnectionClosed&) {
      return count;
    }
    return count;
  }

  Backend backend{[](Call& call) { call.stall(); }};
  Gateway gateway{
      backend.upstream() + "http2 on; access_log off; client_header_timeout 1s; keepalive_requests 1000000;",
      R"(
    location /      { proxy_pass http://backend; }
    location /hello { respond 200 hello; }
    location /body  { client_body_timeout 300ms; client_max_body_size 100k; proxy_pass http://backend; }
    location /file  { root .; send_timeout 300ms; })",
      {.files = {{"file", noise(4 * MiB)}}}};
};

TEST_F(Http2Limits, FramesThatDoNoWorkEndTheConnection) {
  for (const Frame& frame : std::vector<Frame>{{Frame::ping, 0, 0, "flooding"},
                                               {Frame::settings},
                                               {Frame::data, 0, 1},
                                               {Frame::priority, 0, 1, big_endian(0) + "w"},
                                               {Frame::window_update, 0, 0, big_endian(1)},
                                               {0x42}}) {
    Http2Client client{gateway.port()};
    client.write({client.open_head(1)});
    EXPECT_THAT(rounds_until_ended(client, [&](std::uint32_t) { return std::vector{frame}; }),
                AllOf(Gt(1000), Lt(4000)))
        << int{frame.type};
  }
}

TEST_F(Http2Limits, RapidResetsEndTheConnectionAndStartNoRequests) {
  Http2Client client{gateway.port()};
  EXPECT_LT(rounds_until_ended(client,
                               [&](std::uint32_t id) {
                                 return std::vector<Frame>{client.head(id), {Frame::reset, 0, id, big_endian(8)}};
                               }),
            2000);
  EXPECT_LT(backend.connections(), 100);
}

TEST_F(Http2Limits, ResetsThatTheClientProvokesAreLimitedToo) {
  Http2Client client{gateway.port()};
  const std::string overflow = big_endian(Http2Endpoint::largest_window);
  EXPECT_LT(
      rounds_until_ended(client,
                         [&](std::uint32_t id) {
                           return std::vector<Frame>{client.open_head(id), {Frame::window_update, 0, id, overflow}};
                         }),
      500);
}

TEST_F(Http2Limits, AHeadWithoutEndIsCutShort) {
  Http2Client flooding{gateway.port()};
  flooding.write({flooding.head(1, flooding.fields(), 0)});
  flooding.write(std::vector<Frame>(100, {Frame::continuation, 0, 1}));
  EXPECT_THROW(flooding.read_until(Frame::headers), ConnectionClosed);
  Http2Client stalling{gateway.port()};
  stalling.write({stalling.head(1, stalling.fields(), 0)});
  EXPECT_EQ(stalling.error(), "GOAWAY PROTOCOL_ERROR");
}

TEST_F(Http2Limits, AHeadThatExpandsIsRefusedWithoutBeingStored) {
  Http2Client client{gateway.port()};
  Headers bomb = client.fields();
  bomb.resize(10'000, {"x-large", std::string(2500, 'x')});
  const std::size_t before = gateway.process().peak_rss();
  client.write({client.head(1, bomb), client.head(3, client.fields("/hello"))});
  EXPECT_TRUE(is_error(client.response(1), 400));
  EXPECT_EQ(client.response(3).body, "hello");
  EXPECT_LT(gateway.process().peak_rss() - before, 10 * MiB);
}

TEST_F(Http2Limits, AStalledWindowOrBodyEndsOnlyItsOwnStream) {
  Http2Client client{gateway.port(), setting(4, 1000)};
  client.write({client.head(1, client.fields("/file"))});
  EXPECT_EQ(client.error(), "RST_STREAM CANCEL");
  client.write({client.open_head(3, "/body"), client.head(5, client.fields("/hello"))});
  EXPECT_TRUE(is_error(client.response(3), 408));
  EXPECT_EQ(client.response(5).body, "hello");
}

TEST_F(Http2Limits, StreamsThatWaitTheirTurnOnASlowConnectionAreKept) {
  Http2Client client{gateway.port(), setting(4, Http2Endpoint::largest_window)};
  for (std::uint32_t id = 1; id < 60; id += 2) client.write({client.head(id, client.fields("/file"))});
  for (int i = 0; i < 40; ++i, pace(20ms)) {
    client.write({{Frame::window_update, 0, 0, big_endian(16'384)}});
    ASSERT_EQ(std::ranges::count(client.synchronise(), Frame::reset, &Frame::type), 0) << i;
  }
}

TEST_F(Http2Limits, ABodyThatIsTooLargeIsRefusedAndTheConnectionGoesOn) {
  HttpClient client = gateway.connect();
  client.use_http2();
  EXPECT_TRUE(is_error(client.post("/body", noise(MiB)), 413));
  EXPECT_EQ(client.get("/hello").body, "hello");
}

TEST_F(Http2Limits, AConnectionWithNoRequestIsClosed) {
  Http2Client client{gateway.port()};
  EXPECT_EQ(client.error(), "GOAWAY NO_ERROR");
  EXPECT_TRUE(client.closed_by_peer());
}

}  // namespace
}  // namespace sluice::test
