// Heads that nginx reads although they bend the rules are read, and are passed on in the strict form.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

using namespace std::string_literals;

TEST(LenientHeads, ARequestMayEndItsLinesWithABareLineFeed) {
  Backend backend;
  const Gateway gateway{backend.upstream(), proxy_all};
  HttpClient client = gateway.connect();
  client.send("POST /a HTTP/1.1\nHost: h\r\nX-A: 1\nContent-Length: 2\n\n\n\nGET /b HTTP/1.1\nHost: h\n\r\n");
  EXPECT_EQ(client.read_response().body, "\n\n");
  EXPECT_EQ(client.read_response().body, "/b");
  EXPECT_EQ(backend.requests().at(0).header("X-A"), "1");
}

TEST(LenientHeads, ABackendsHarmlessSlipsAreRead) {
  for (const std::string reply : {
           "HTTP/1.1 200 OK\nX-A: 1\nContent-Length: 2\n\nhi",
           "HTTP/1.1   200   OK\r\nX-A:1\r\nContent-Length: 2\r\n\r\nhi",
           "HTTP/1.1 200.1 O\x01K\r\nX-A: 1\r\nContent-Length: 2\r\n\r\nhi",
           "HTTP/1.1 200\r\nNoColon\r\nX(B): 2\r\nX-C: \x01\r\nX-A: 1\r\nContent-Length: 2\r\n\r\nhi",
           "HTTP/1.1 200 OK\r\nX-A: 1\r\nTransfer-Encoding: chunked\r\n\r\n1 \r\nh\n1\ni\n0\n\n",
           "HTTP/1.0 200 OK\r\nX-A: 1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n",
       }) {
    Backend backend{sends(reply)};
    const Response response = Gateway{backend.upstream(), proxy_all}.get("/");
    EXPECT_EQ(response.status, 200) << reply;
    EXPECT_EQ(response.header("X-A"), "1") << reply;
    EXPECT_EQ(response.body, "hi") << reply;
  }
}

TEST(LenientHeads, ASlipThatCouldChangeABackendsFramingIsStillRefused) {
  for (const std::string& fields :
       {"Content-Length : 2\n"s, "X-A: 1\rContent-Length: 2\n"s, "X-A: \0\nContent-Length: 2\n"s,
        "Content-Length: 2\nContent-Length: 3\n"s, "X-A: 1\n Content-Length: 2\n"s}) {
    Backend backend{sends_and_closes("HTTP/1.1 200 OK\n" + fields + "\nhi")};
    EXPECT_TRUE(is_error(Gateway{backend.upstream(), proxy_all}.get("/"), 502)) << fields;
  }
}

}  // namespace
}  // namespace sluice::test
