// RFC 9113, section by section. Each case has a connection of its own.

#include "support/http2_client.hpp"

namespace sluice::test {
namespace {

using namespace std::string_literals;
using Frames = std::vector<Frame>;

constexpr const char* protocol_error = "GOAWAY PROTOCOL_ERROR";
constexpr const char* size_error = "GOAWAY FRAME_SIZE_ERROR";
constexpr const char* malformed = "RST_STREAM PROTOCOL_ERROR";
constexpr std::uint8_t whole = Frame::end_stream | Frame::end_headers;

Headers with(const Headers& extra, Headers fields = Http2Client::fields()) {
  fields.insert(fields.end(), extra.begin(), extra.end());
  return fields;
}

class Rfc9113 : public Test {
 protected:
  std::string error_after(const std::function<Frames(Http2Client&)>& frames) {
    Http2Client client{gateway.port()};
    client.write(frames(client));
    return client.error();
  }
  std::string error_after(const Frame& frame) {
    return error_after([&](Http2Client&) { return Frames{frame}; });
  }
  std::string error_on_open_stream(const Frame& frame) {
    return error_after([&](Http2Client& client) { return Frames{client.open_head(1), frame}; });
  }
  std::string error_for(const Headers& fields) {
    return error_after([&](Http2Client& client) { return Frames{client.head(1, fields)}; });
  }
  bool is_ignored(const Frame& frame) {
    Http2Client client{gateway.port()};
    client.write({frame, client.head(1)});
    return client.response(1).status == 200;
  }

  Backend backend{[](Call& call) { call.request.target == "/held" ? held(call) : echo(call); }};
  Gateway gateway{backend.upstream() + "http2 on; http2_max_concurrent_streams 4;", proxy_all};
};

TEST_F(Rfc9113, Section3Starting) {
  Connection split{gateway.port()};
  split.send_split(std::string{Http2Endpoint::preface} + serialize(Frame{Frame::settings}), 3);
  EXPECT_EQ(Http2Endpoint{}.read_frame(split).type, Frame::settings);

  Connection invalid{gateway.port()};
  invalid.send("PRI * HTTP/2.0\r\n\r\nXX\r\n\r\n");
  EXPECT_THAT(invalid.read_to_end(), Not(HasSubstr("HTTP/1")));
  EXPECT_EQ(
      gateway.get("/", {{"Connection", "Upgrade, HTTP2-Settings"}, {"Upgrade", "h2c"}, {"HTTP2-Settings", ""}}).status,
      200);
  EXPECT_EQ(backend.last_request().header("Upgrade"), absent);
}

TEST_F(Rfc9113, Section4Frames) {
  EXPECT_TRUE(is_ignored({0x42, 0xff, 0, "unknown"}));
  EXPECT_TRUE(is_ignored({Frame::ping, 0xfe, 0x8000'0000, "reserved"}));
  Http2Client client{gateway.port()};
  client.write({client.open_head(1), {Frame::data, Frame::end_stream, 1, noise(16'384)}});
  EXPECT_EQ(client.response(1).body, noise(16'384));
  EXPECT_EQ(error_on_open_stream({Frame::data, 0, 1, noise(16'385)}), size_error);
  EXPECT_EQ(error_after({Frame::headers, whole, 1, noise(16'385)}), size_error);
  for (const std::string& block : {"\x40"s, "\x80"s, "\xff\x7f"s, "\x3f\xff\xff\x7f"s, "\x82\x20"s})
    EXPECT_EQ(error_after({Frame::headers, whole, 1, block}), "GOAWAY COMPRESSION_ERROR");
  EXPECT_EQ(error_after([](Http2Client& c) { return Frames{c.head(1, c.fields(), 0), c.head(3)}; }), protocol_error);
}

TEST_F(Rfc9113, Section5_1IdleAndClosedStreams) {
  for (const Frame& frame : Frames{{Frame::data, 0, 1, "x"},
                                   {Frame::reset, 0, 1, big_endian(8)},
                                   {Frame::window_update, 0, 1, big_endian(1)},
                                   {Frame::continuation, whole, 1, "\x82"}})
    EXPECT_EQ(error_after(frame), protocol_error) << int{frame.type};
  for (const Frame& late : Frames{{Frame::data, 0, 1, "x"}, {Frame::headers, whole, 1, "\x82"}}) {
    EXPECT_THAT(error_after([&](Http2Client& c) {
                  return Frames{c.head(1, c.fields("/held")), late};
                }),
                EndsWith("STREAM_CLOSED"));
    EXPECT_THAT(error_after([&](Http2Client& c) {
                  return Frames{c.open_head(1), {Frame::reset, 0, 1, big_endian(8)}, late};
                }),
                EndsWith("STREAM_CLOSED"));
    Http2Client client{gateway.port()};
    client.write({client.head(1)});
    client.response(1);
    client.write({{Frame::window_update, 0, 1, big_endian(1)}, {Frame::reset, 0, 1, big_endian(8)}});
    EXPECT_THAT(client.synchronise(), IsEmpty());
    client.write({late});
    EXPECT_EQ(client.error(), "GOAWAY STREAM_CLOSED");
  }
}

TEST_F(Rfc9113, Section5_1IdentifiersAndConcurrency) {
  EXPECT_EQ(error_after([](Http2Client& c) { return Frames{c.head(2)}; }), protocol_error);
  EXPECT_EQ(error_after([](Http2Client& c) { return Frames{c.head(5), c.head(3)}; }), protocol_error);
  EXPECT_THAT(error_after([](Http2Client& c) {
                return Frames{c.open_head(1), c.open_head(3), c.open_head(5), c.open_head(7), c.open_head(9)};
              }),
              AnyOf("RST_STREAM REFUSED_STREAM", protocol_error));
}

TEST_F(Rfc9113, Section6_1To6_4DataHeadersPriorityAndReset) {
  const std::string priority = big_endian(0) + '\x10';
  for (const Frame& frame : Frames{{Frame::data, 0, 0, "x"},
                                   {Frame::headers, whole, 0, "\x82"},
                                   {Frame::priority, 0, 0, priority},
                                   {Frame::reset, 0, 0, big_endian(8)},
                                   {Frame::headers, whole | Frame::padded, 1, "\x05\x82"}})
    EXPECT_EQ(error_after(frame), protocol_error) << int{frame.type};
  EXPECT_EQ(error_on_open_stream({Frame::data, Frame::padded, 1, "\x06xy"}), protocol_error);
  EXPECT_THAT(error_on_open_stream({Frame::priority, 0, 1, "1234"}), EndsWith("FRAME_SIZE_ERROR"));
  EXPECT_THAT(error_on_open_stream({Frame::priority, 0, 1, big_endian(1) + '\x10'}), EndsWith("PROTOCOL_ERROR"));
  EXPECT_EQ(error_on_open_stream({Frame::reset, 0, 1, "123"}), size_error);
  EXPECT_TRUE(is_ignored({Frame::priority, 0, 3, priority}));

  Http2Client client{gateway.port()};
  client.write({{Frame::headers, Frame::end_headers | Frame::padded | Frame::has_priority, 1,
                 '\x01' + priority + client.open_head(1).payload + '\0'},
                {Frame::data, Frame::padded | Frame::end_stream, 1, "\x02xy\0\0"s}});
  EXPECT_EQ(client.response(1).body, "xy");
}

TEST_F(Rfc9113, Section6_5To6_8SettingsPushPingAndGoaway) {
  for (const Frame& frame : Frames{{Frame::settings, Frame::ack, 0, setting(3, 1)},
                                   {Frame::settings, 0, 0, "123"},
                                   {Frame::ping, 0, 0, "123456"}})
    EXPECT_EQ(error_after(frame), size_error) << int{frame.type};
  for (const Frame& frame : Frames{{Frame::settings, 0, 1},
                                   {Frame::settings, 0, 0, setting(2, 2)},
                                   {Frame::settings, 0, 0, setting(5, 16'383)},
                                   {Frame::settings, 0, 0, setting(5, 1U << 24U)},
                                   {Frame::ping, 0, 1, "12345678"},
                                   {Frame::goaway, 0, 1, big_endian(0) + big_endian(0)}})
    EXPECT_EQ(error_after(frame), protocol_error) << int{frame.type};
  EXPECT_EQ(error_after({Frame::settings, 0, 0, setting(4, 1U << 31U)}), "GOAWAY FLOW_CONTROL_ERROR");
  EXPECT_EQ(error_on_open_stream({Frame::push_promise, Frame::end_headers, 1, big_endian(2) + "\x82"}), protocol_error);
  EXPECT_TRUE(is_ignored({Frame::settings, 0, 0, setting(0xff, 1)}));
  Http2Client client{gateway.port()};
  client.write({{Frame::ping, Frame::ack, 0, "no reply"}});
  EXPECT_THAT(client.synchronise(), IsEmpty());
}

TEST_F(Rfc9113, Section6_9FlowControl) {
  const std::string largest = big_endian(Http2Endpoint::largest_window);
  EXPECT_EQ(error_after({Frame::window_update, 0, 0, big_endian(0)}), protocol_error);
  EXPECT_THAT(error_on_open_stream({Frame::window_update, 0, 1, big_endian(0)}), EndsWith("PROTOCOL_ERROR"));
  EXPECT_EQ(error_after({Frame::window_update, 0, 0, "123"}), size_error);
  EXPECT_EQ(error_after({Frame::window_update, 0, 0, largest}), "GOAWAY FLOW_CONTROL_ERROR");
  EXPECT_EQ(error_on_open_stream({Frame::window_update, 0, 1, largest}), "RST_STREAM FLOW_CONTROL_ERROR");

  Http2Client client{gateway.port(), setting(4, 3)};
  client.write({client.head(1, client.fields("/abcdef"))});
  EXPECT_EQ(client.read_until(Frame::data).payload, "/ab");
  // The smaller setting makes the window negative.
  client.write({{Frame::settings, 0, 0, setting(4, 2)}, {Frame::window_update, 0, 1, big_endian(2)}});
  EXPECT_EQ(client.read_until(Frame::data).payload, "c");
  client.write({{Frame::settings, 0, 0, setting(4, 100)}});
  EXPECT_EQ(client.response(1).body, "/abcdef");
}

TEST_F(Rfc9113, Section6_10Continuation) {
  Http2Client client{gateway.port()};
  const std::string block = client.head(1).payload;
  const Frame first{Frame::headers, Frame::end_stream, 1, block.substr(0, 5)};
  client.write({first, {Frame::continuation, 0, 1}, {Frame::continuation, Frame::end_headers, 1, block.substr(5)}});
  EXPECT_EQ(client.response(1).body, "/");
  for (const Frame& next :
       Frames{{Frame::data, 0, 1, "x"}, {Frame::continuation, 0, 0}, {Frame::continuation, 0, 3}, {0x42, 0, 1}})
    EXPECT_EQ(error_after([&](Http2Client&) { return Frames{first, next}; }), protocol_error) << int{next.type};
  EXPECT_EQ(error_on_open_stream({Frame::continuation, Frame::end_headers, 1}), protocol_error);
}

TEST_F(Rfc9113, Section8_1MessageFraming) {
  Http2Client client{gateway.port()};
  client.write({client.open_head(1),
                {Frame::data, 0, 1, "body"},
                client.head(1, {{"x-sum", "1"}}),
                client.head(3, client.fields("/", "HEAD"))});
  EXPECT_EQ(client.response(1).body, "body");
  EXPECT_EQ(client.response(3).body, "");
  EXPECT_EQ(error_after([](Http2Client& c) {
              return Frames{c.open_head(1), c.head(1, {{"a", "b"}}, Frame::end_headers)};
            }),
            malformed);
  EXPECT_EQ(error_after([](Http2Client& c) { return Frames{c.open_head(1), c.head(1, {{":path", "/"}})}; }), malformed);
  for (const char* length : {"1", "3", "-2", "2, 2"}) {
    EXPECT_EQ(error_after([&](Http2Client& c) {
                return Frames{c.head(1, with({{"content-length", length}}, c.fields("/", "POST")), Frame::end_headers),
                              {Frame::data, Frame::end_stream, 1, "ab"}};
              }),
              malformed)
        << length;
  }
  EXPECT_EQ(error_for(with({{"content-length", "5"}})), malformed);
  EXPECT_THAT(backend.requests(), SizeIs(2));
}

TEST_F(Rfc9113, Section8_2Fields) {
  for (const auto& field : Headers{{"Upper", "a"},
                                   {"a b", "c"},
                                   {"a:b", "c"},
                                   {"", "a"},
                                   {"a", "b\r\nc: d"},
                                   {"a", "b\n"},
                                   {"a", "b\0"s},
                                   {"a", " b"},
                                   {"connection", "close"},
                                   {"keep-alive", "1"},
                                   {"upgrade", "websocket"},
                                   {"transfer-encoding", "chunked"},
                                   {"te", "gzip"}})
    EXPECT_EQ(error_for(with({field})), malformed) << field.first << ": " << field.second;
  EXPECT_THAT(backend.requests(), IsEmpty());
  Http2Client client{gateway.port()};
  client.write({client.head(1, with({{"cookie", "a=1"}, {"te", "trailers"}, {"cookie", "b=2"}}))});
  EXPECT_EQ(client.response(1).header("Connection"), absent);
  EXPECT_EQ(backend.last_request().header("Cookie"), "a=1; b=2");
}

TEST_F(Rfc9113, Section8_3ControlData) {
  for (const Headers& extra : std::vector<Headers>{{{":other", "a"}},
                                                   {{":status", "200"}},
                                                   {{":path", "/"}},
                                                   {{":method", "GET"}},
                                                   {{":protocol", "websocket"}}})
    EXPECT_EQ(error_for(with(extra)), malformed) << extra[0].first;
  EXPECT_EQ(error_for(with(Http2Client::fields(), {{"a", "b"}})), malformed);
  for (std::size_t i = 0; i < 4; ++i) {
    Headers fields = Http2Client::fields();
    for (const char* value : {"", "a b", "/ HTTP/1.1\r\nHost: a\r\n\r\nGET /second"}) {
      fields[i].second = value;
      EXPECT_EQ(error_for(fields), malformed) << fields[i].first << ": " << value;
    }
    fields.erase(fields.begin() + static_cast<std::ptrdiff_t>(i));
    EXPECT_EQ(error_for(fields), malformed) << i;
  }
  Http2Client client{gateway.port()};
  client.write({client.head(1, with({{"host", "other"}})),
                client.head(3, {{":method", "CONNECT"}, {":authority", "localhost:1"}}),
                client.head(5, {{":method", "GET"}, {":scheme", "ftp"}, {":authority", "a"}, {":path", "http://b/"}})});
  EXPECT_TRUE(is_error(client.response(1), 400));
  EXPECT_TRUE(is_error(client.response(3), 405));
  EXPECT_TRUE(is_error(client.response(5), 400));
  EXPECT_THAT(backend.requests(), IsEmpty());
}

}  // namespace
}  // namespace sluice::test
