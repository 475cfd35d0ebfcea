// Where one message ends and the next begins: the gateway and its peers must never disagree.

#include <atomic>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string post = "POST /a HTTP/1.1\r\nHost: h\r\n";
const std::string chunked_post = post + "Transfer-Encoding: chunked\r\n\r\n";

struct Valid {
  std::string bytes;
  std::string body;  ///< What the client gets back.
};

const std::vector<Valid> valid_requests{
    {"GET /a?b=c HTTP/1.1\r\nHost: h\r\nX-Empty:\r\nX-Padded: \t v \t\r\n\r\n", "/a?b=c"},
    {"\r\nGET /blank HTTP/1.1\r\nHost: h\r\n\r\n", "/blank"},
    {"GET http://h/absolute HTTP/1.1\r\nHost: h\r\n\r\n", "/absolute"},
    {"GET /old HTTP/1.0\r\nConnection: keep-alive\r\n\r\n", "/old"},
    {post + "Content-Length: 0\r\n\r\n", "/a"},
    {post + "content-length: 007\r\n\r\n\r\n\r\nabc", "\r\n\r\nabc"},
    {post + "Content-Length: 3\r\n\r\nabc\r\n", "abc"},
    {post + "Expect: 100-continue\r\nContent-Length: 3\r\n\r\nabc", "abc"},
    {chunked_post + "0\r\n\r\n", "/a"},
    {chunked_post + "0\r\nX-Sum: 1\r\n\r\n", "/a"},
    {chunked_post + "2\r\nab\r\n00A\r\n0\r\n\r\n56789\r\n000\r\n\r\n", "ab0\r\n\r\n56789"},
    {chunked_post + "3;a=b;c=\"d;e\"\r\nabc\r\n0;last\r\nX-One: 1\r\nX-Two: 2\r\n\r\n", "abc"},
    {post + "transfer-encoding: Chunked\r\n\r\n1\r\na\r\n0\r\n\r\n", "a"},
};

TEST(Framing, ValidRequestsSplitAtEveryByte) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  for (const auto& [bytes, body] : valid_requests) {
    SCOPED_TRACE(PrintToString(bytes));
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      HttpClient client = gateway.connect();
      client.send_split(bytes, at);
      ASSERT_EQ(client.read_response().body, body) << "split at " << at;
      ASSERT_EQ(client.get("/next").body, "/next") << "split at " << at;
    }
  }
}

TEST(Framing, ValidRequestsSentOneByteAtATime) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  for (const auto& [bytes, body] : valid_requests) {
    for (const char& byte : bytes) client.send_split({&byte, 1}, 0);
    ASSERT_EQ(client.read_response().body, body) << PrintToString(bytes);
  }
}

TEST(Framing, APipelineSplitAtEveryByteWhereNoHandlerReadsTheBodies) {
  Gateway gateway{"", "location / { respond 200 $request_method; }"};
  const std::string bytes = chunked_post + "0\r\n\r\n" + post + "Content-Length: 2\r\n\r\nab" + chunked_post +
                            "1\r\na\r\n0\r\nX: 1\r\n\r\n" + serialize(Request{});
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    SCOPED_TRACE(at);
    HttpClient client = gateway.connect();
    client.send_split(bytes, at);
    for (const char* method : {"POST", "POST", "POST", "GET"}) {
      const Response response = client.read_response();
      ASSERT_EQ(response.body, method);
      if (response.header("Connection") == "close") break;  // the other way to be rid of a body
    }
  }
}

TEST(Framing, ValidResponsesSplitAtEveryByte) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const std::string chunked = ok + "Transfer-Encoding: chunked\r\n\r\n";
  const std::vector<Valid> responses{
      {ok + "Content-Length: 3\r\n\r\nabc", "abc"},
      {"HTTP/1.1 200 \r\nContent-Length: 0\r\n\r\n", ""},
      {chunked + "0\r\n\r\n", ""},
      {chunked + "2;a=b\r\nab\r\n1\r\nc\r\n0\r\nX-Sum: 1\r\n\r\n", "abc"},
      {"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + ok + "Content-Length: 3\r\n\r\nabc", "abc"},
      {"HTTP/1.0 200 OK\r\n\r\nabc", "abc"},
  };
  Backend backend{[&](Call& call) {
    const std::string& bytes = responses.at(std::stoul(call.request.header("X-Index"))).bytes;
    call.connection.send_split(bytes, std::stoul(call.request.header("X-Split")));
    if (bytes.starts_with("HTTP/1.0")) call.close();
  }};
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  for (std::size_t index = 0; index < responses.size(); ++index) {
    SCOPED_TRACE(PrintToString(responses[index].bytes));
    for (std::size_t at = 0; at < responses[index].bytes.size(); ++at) {
      const Response response = client.get("/", {{"X-Index", std::to_string(index)}, {"X-Split", std::to_string(at)}});
      ASSERT_EQ(response.status, 200) << "split at " << at;
      ASSERT_EQ(response.body, responses[index].body) << "split at " << at;
    }
  }
}

TEST(Framing, TrailersAreDroppedAndCannotCloseTheConnection) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.send(chunked_post + "1\r\na\r\n0\r\nConnection: close\r\nX-Admin: yes\r\n\r\n");
  EXPECT_EQ(client.read_response().body, "a");
  EXPECT_EQ(backend.last_request().header("X-Admin"), absent);
  EXPECT_THAT(backend.last_request().trailers, IsEmpty());
  EXPECT_EQ(client.get("/next").body, "/next");
}

TEST(Framing, TrailersCannotKeepTheConnectionOpen) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.send(post + "Connection: close\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nConnection: keep-alive\r\n\r\n");
  EXPECT_EQ(client.read_response().status, 200);
  EXPECT_TRUE(client.closed_by_peer());
}

struct Malformed {
  std::string name;
  std::string bytes;
  std::vector<int> statuses{400};
};

/// Each is followed by a valid request, which a gateway that lost the framing would serve.
void expect_refused(const std::vector<Malformed>& table) {
  Backend backend;
  Gateway gateway{backend.upstream(), proxy_all};
  for (const auto& [name, bytes, statuses] : table) {
    SCOPED_TRACE(name);
    const std::size_t before = backend.requests().size();
    HttpClient client = gateway.connect();
    client.try_send(bytes + serialize(Request{.target = "/smuggled"}));
    Response response;
    EXPECT_NO_THROW(response = client.read_response());
    EXPECT_THAT(response.status, AnyOfArray(statuses));
    EXPECT_EQ(response.header("Connection"), "close");
    if (response.header("Connection") == "close") {
      EXPECT_TRUE(client.closed_by_peer());
    }
    EXPECT_EQ(backend.requests().size(), before);
  }
  EXPECT_EQ(gateway.get("/after").body, "/after");
  EXPECT_THAT(backend.requests(), SizeIs(1));
}

TEST(Framing, BadLengthsAndCodingsAreRefused) {
  const auto length = [](const char* value) { return fmt::format("{}Content-Length: {}\r\n\r\nhello", post, value); };
  const auto fields = [](const char* text) { return fmt::format("{}{}\r\n\r\n0\r\n\r\n", post, text); };
  expect_refused({
      {"a list of lengths", length("5, 5")},
      {"a repeated length", length("5\r\nContent-Length: 5")},
      {"two lengths", length("5\r\nContent-Length: 0")},
      {"a negative length", length("-5")},
      {"a signed length", length("+5")},
      {"a hexadecimal length", length("0x5")},
      {"a length with a suffix", length("5a")},
      {"a length with a gap", length("0 5")},
      {"an empty length", length("")},
      {"a length that wraps", length("18446744073709551621"), {400, 413}},
      {"length, then chunked", fields("Content-Length: 5\r\nTransfer-Encoding: chunked")},
      {"chunked, then length", fields("Transfer-Encoding: chunked\r\nContent-Length: 5")},
      {"length and identity", fields("Content-Length: 5\r\nTransfer-Encoding: identity"), {400, 501}},
      {"an unknown coding", fields("Transfer-Encoding: gzip"), {400, 501}},
      {"identity", fields("Transfer-Encoding: identity"), {400, 501}},
      {"nearly chunked", fields("Transfer-Encoding: xchunked"), {400, 501}},
      {"quoted chunked", fields("Transfer-Encoding: \"chunked\""), {400, 501}},
      {"chunked with a parameter", fields("Transfer-Encoding: chunked;a=b"), {400, 501}},
      {"an empty coding", fields("Transfer-Encoding:"), {400, 501}},
      {"chunked not last", fields("Transfer-Encoding: chunked, gzip"), {400, 501}},
      {"chunked over gzip", fields("Transfer-Encoding: gzip, chunked"), {400, 501}},
      {"chunked twice", fields("Transfer-Encoding: chunked, chunked"), {400, 501}},
      {"chunked on two lines", fields("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked"), {400, 501}},
      {"chunked, then identity", fields("Transfer-Encoding: chunked\r\nTransfer-Encoding: identity"), {400, 501}},
      {"a vertical tab before chunked", fields("Transfer-Encoding:\vchunked"), {400, 501}},
      {"chunked on HTTP/1.0",
       "POST / HTTP/1.0\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
  });
}

TEST(Framing, BadChunksAreRefused) {
  const std::vector<int> too_large{400, 413, 431};
  expect_refused({
      {"a size that is no number", chunked_post + "zz\r\nhello\r\n0\r\n\r\n"},
      {"no size", chunked_post + "\r\nhello\r\n0\r\n\r\n"},
      {"a negative size", chunked_post + "-5\r\nhello\r\n0\r\n\r\n"},
      {"a size with 0x", chunked_post + "0x5\r\nhello\r\n0\r\n\r\n"},
      {"a space before the size", chunked_post + " 5\r\nhello\r\n0\r\n\r\n"},
      {"text after the size", chunked_post + "5 5\r\nhello\r\n0\r\n\r\n"},
      {"a size that wraps", chunked_post + "10000000000000005\r\nhello\r\n0\r\n\r\n", too_large},
      {"more data than the size", chunked_post + "3\r\nhello\r\n0\r\n\r\n"},
      {"two other bytes for CRLF", chunked_post + "5\r\nhelloXX0\r\n\r\n"},
      {"a bare LF after the size", chunked_post + "5\nhello\r\n0\r\n\r\n"},
      {"a bare LF after the data", chunked_post + "5\r\nhello\n0\r\n\r\n"},
      {"a bare LF in an extension", chunked_post + "5;a\nb\r\nhello\r\n0\r\n\r\n"},
      {"a bad chunk after a good one", chunked_post + "5\r\nhello\r\nzz\r\n0\r\n\r\n"},
      {"a request in place of the trailers", chunked_post + "5\r\nhello\r\n0\r\n"},
      {"an endless extension", chunked_post + "5;" + std::string(256 * KiB, 'a') + "\r\nhello\r\n0\r\n\r\n", too_large},
      {"an endless size", chunked_post + std::string(256 * KiB, '0') + "\r\n\r\n", too_large},
      {"endless trailers", chunked_post + "0\r\n" + repeat("X-Pad: 012345678\r\n", 16000) + "\r\n", too_large},
  });
}

TEST(Framing, BadHeadsAreRefused) {
  using namespace std::string_literals;
  const auto line = [](const std::string& text) { return text + "\r\nHost: h\r\n\r\n"; };
  const auto field = [](const std::string& text) { return "GET / HTTP/1.1\r\nHost: h\r\n" + text + "\r\n\r\n"; };
  const auto host = [](const std::string& value) { return "GET / HTTP/1.1\r\nHost: " + value + "\r\n\r\n"; };
  expect_refused({
      {"no Host", "GET / HTTP/1.1\r\n\r\n"},
      {"no Host with an absolute target", "GET http://h/ HTTP/1.1\r\n\r\n"},
      {"a repeated Host", field("Host: h")},
      {"two Hosts", field("host: other")},
      {"an empty Host", host("")},
      {"a space in Host", host("a b")},
      {"a path in Host", host("a/b")},
      {"a user in Host", host("user@h")},
      {"a port that is no number", host("h:port")},
      {"an open bracket in Host", host("[::1")},
      {"a bare CR in a value", field("X-A: 1\rX-B: 2")},
      {"a NUL in a value", field("X-A: 1\0 2"s)},
      {"a folded line", field("X-A: 1\r\n 2")},
      {"a folded coding", field("Transfer-Encoding:\r\n\tchunked") + "0\r\n\r\n"},
      {"a space before the first field", "GET / HTTP/1.1\r\n X-A: 1\r\nHost: h\r\n\r\n"},
      {"a space before the colon", field("Content-Length : 0")},
      {"a space in a name", field("X A: 1")},
      {"an empty name", field(": 1")},
      {"no colon", field("X-A")},
      {"no version", "GET /\r\n"},
      {"a lower-case version", line("GET / http/1.1")},
      {"text after the version", line("GET / HTTP/1.1 x")},
      {"a later version", line("GET / HTTP/2.0"), {400, 505}},
      {"the HTTP/2 preface", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", {400, 505}},
      {"a TLS greeting", "\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03"s},
      {"a bad method", line("G(T / HTTP/1.1")},
      {"no target", line("GET  HTTP/1.1")},
      {"a relative target", line("GET a/b HTTP/1.1")},
      {"a space in the target", line("GET /a b HTTP/1.1")},
      {"a control in the target", line("GET /a\x01 HTTP/1.1")},
      {"a tunnel", line("CONNECT h:443 HTTP/1.1"), {400, 405, 501}},
      {"a long request line", line("GET /" + std::string(9 * KiB, 'a') + " HTTP/1.1"), {414}},
      {"a request line longer than any head", line("GET /" + std::string(100 * KiB, 'a') + " HTTP/1.1"), {414}},
      {"a long field", field("X-A: " + std::string(9 * KiB, 'a'))},
      {"a field longer than any head", field("X-A: " + std::string(100 * KiB, 'a'))},
      {"a long head", field(repeat("X-A: " + std::string(KiB, 'a') + "\r\n", 40) + "X-B: 1")},
      {"thousands of tiny fields", field(repeat("a:\r\n", 5000) + "b:")},
      {"endless blank lines", repeat("\r\n", 64 * KiB), {400, 414}},
  });
}

TEST(Framing, AnUploadCutShortIsNeverCompletedForTheBackend) {
  std::atomic<int> completed = 0;
  Backend backend{[&](Call& call) {
                    read_body(call.connection, call.request);
                    ++completed;
                  },
                  {.reads_body = false}};
  Gateway gateway{backend.upstream() + "proxy_request_buffering off;", proxy_all};
  const std::string part(256 * KiB, 'x');  // more than a gateway would gather before it calls the backend
  const std::vector<std::string> uploads{post + "Content-Length: 1000000\r\n\r\n" + part, chunked_post + chunk(part)};
  for (std::size_t i = 0; i < uploads.size(); ++i) {
    HttpClient client = gateway.connect();
    client.send(uploads[i]);
    ASSERT_TRUE(backend.receives(i + 1));
    client.close();
    EXPECT_TRUE(eventually([&] { return backend.open_connections() == 0; }));
  }
  EXPECT_EQ(completed, 0);
}

TEST(Framing, MalformedResponsesAre502) {
  const std::string ok = "HTTP/1.1 200 OK\r\n";
  const std::vector<std::string> responses{
      "",
      "HTTP/1.1 200 OK\r\nContent-Le",
      "not HTTP at all\r\n\r\n",
      "HTTP/1.1 20 OK\r\n\r\n",
      "HTTP/1.1 099 OK\r\n\r\n",
      "HTTP/1.1 101 Switching Protocols\r\nUpgrade: unasked\r\nConnection: upgrade\r\n\r\n",
      ok + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
      ok + "Content-Length: -1\r\n\r\n",
      ok + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
      ok + "Transfer-Encoding: gzip\r\n\r\nab",
      ok + "Bad Name: 1\r\nContent-Length: 0\r\n\r\n",
      ok + "X-A: 1\rX-B: 2\r\nContent-Length: 0\r\n\r\n",
      ok + repeat("X-Pad: " + std::string(KiB, 'a') + "\r\n", 256) + "Content-Length: 0\r\n\r\n",
  };
  Backend backend{[&](Call& call) {
    call.send(responses.at(std::stoul(call.request.target.substr(1))));
    call.close();
  }};
  Gateway gateway{backend.upstream(), proxy_all};
  for (std::size_t i = 0; i < responses.size(); ++i) {
    SCOPED_TRACE(PrintToString(responses[i].substr(0, 100)));
    EXPECT_NO_THROW(EXPECT_TRUE(is_error(gateway.get(fmt::format("/{}", i)), 502)));
  }
}

TEST(Framing, BytesAfterAResponseAreNotTheNextResponse) {
  Backend backend{[](Call& call) {
    call.send(serialize(Response{.body = call.request.target}) + serialize(Response{.body = "surplus"}));
  }};
  Gateway gateway{backend.upstream(), proxy_all};
  EXPECT_EQ(gateway.get("/first").body, "/first");
  EXPECT_EQ(gateway.get("/second").body, "/second");
}

}  // namespace
}  // namespace sluice::test
