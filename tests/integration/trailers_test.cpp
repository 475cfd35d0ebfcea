// What comes before a reply's head, and after its body.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(Trailers, AddTrailerFollowsTheBodyEvenOfAFile) {
  const std::string file = noise(100'000);
  const Gateway gateway{"log_format trailer $sent_trailer_x_kind; access_log stdout trailer;",
                        "root .; add_trailer X-Kind file; add_trailer X-Empty $arg_none;",
                        {.files = {{"file", file}}}};
  HttpClient client = gateway.connect();
  const Response response = client.get("/file");
  EXPECT_TRUE(response.body == file);
  EXPECT_THAT(response.trailers, ElementsAre(Pair("X-Kind", "file")));
  EXPECT_THAT(client.get("/missing").trailers, IsEmpty());
  EXPECT_THAT(gateway.access_lines(2), ElementsAre("file", "-"));
  EXPECT_EQ(gateway.request({"GET", "/file", {}, "", "HTTP/1.0"}).header("Content-Length"), "100000");
}

TEST(Trailers, AnUpstreamsArePassedOnlyWhenAskedFor) {
  Backend backend{
      sends("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nTrailer: X-Sum\r\n\r\n"
            "2\r\nhi\r\n0\r\nX-Sum: 7\r\nContent-Length: 9\r\n\r\n")};
  const Gateway gateway{backend.upstream() + "log_format sum $upstream_trailer_x_sum; access_log stdout sum;",
                        proxy_all + std::string{R"(location /passed { proxy_pass http://backend; proxy_pass_trailers on;
                          proxy_set_header Connection te; proxy_set_header TE trailers; })"}};
  EXPECT_THAT(gateway.get("/").trailers, IsEmpty());
  const Response passed = gateway.get("/passed");
  EXPECT_EQ(passed.body, "hi");
  EXPECT_EQ(passed.header("Trailer"), "X-Sum");
  EXPECT_THAT(passed.trailers, ElementsAre(Pair("X-Sum", "7")));
  EXPECT_EQ(backend.last_request().header("TE"), "trailers");
  EXPECT_EQ(backend.last_request().header("Connection"), "te");
  EXPECT_THAT(gateway.access_lines(2), Each("7"));
}

TEST(EarlyHints, ReachTheClientBeforeTheReplyIsReady) {
  Backend backend{[](Call& call) {
    call.send("HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\nX-Accel-Secret: 1\r\n\r\n");
    held(call);
  }};
  const Gateway gateway{backend.upstream() + "early_hints $arg_hints;", proxy_all};
  HttpClient client = gateway.connect();
  client.start({"GET", "/?hints=1"});
  const Response hints = read_response_head(client);
  EXPECT_EQ(hints.status, 103);
  EXPECT_THAT(hints.headers, ElementsAre(Pair("Link", "</a.css>; rel=preload")));
  backend.release();
  EXPECT_EQ(client.read_response().header("Link"), absent);
  for (const Request& request : {Request{"GET", "/?hints=0"}, Request{"GET", "/?hints=1", {}, "", "HTTP/1.0"}}) {
    client.start(request);
    Response response = read_response_head(client);
    EXPECT_EQ(response.status, 200);
    read_body(client, response);
  }
}

}  // namespace
}  // namespace sluice::test
