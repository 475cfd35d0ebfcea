// Replies are compressed for the clients that can read them, and the usual tools can decode them.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

const std::string page = repeat("<p>A paragraph that says the same again.</p>\n", 1000);
const Headers takes_gzip{{"Accept-Encoding", "gzip"}};

std::string tool_for(const std::string& coding) { return coding == "br" ? "brotli" : coding; }

/// The body as a client would see it.
std::string decoded(const Response& response) {
  const std::string coding = response.header("Content-Encoding");
  if (coding == absent) return response.body;
  const Outcome outcome = run({tool_for(coding), "-d", "-c"}, {.input = response.body});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

class Compression : public Test {
 protected:
  Gateway start(const std::string& http, const std::string& server = "") {
    return Gateway{backend.upstream() + "access_log off;" + http,
                   "root .; location /proxied { proxy_pass http://backend; }" + server,
                   {.files = {{"page.html", page}, {"short.html", "tiny"}, {"page.txt", page}}}};
  }

  Script script =
      replies({.headers = {{"Content-Type", "text/html; charset=utf-8"}, {"ETag", "\"v1\""}}, .body = page});
  Backend backend{[this](Call& call) { script(call); }};
};

TEST_F(Compression, EveryCodingAndLevelGivesBackTheSameBytesAtEverySize) {
  std::string body;
  script = [&body](Call& call) { call.reply({.headers = {{"Content-Type", "text/html"}}, .body = body}); };
  for (const auto& [family, coding, level] : std::vector<std::tuple<std::string, std::string, int>>{
           {"gzip", "gzip", 1}, {"gzip", "gzip", 6}, {"brotli", "br", 4}, {"zstd", "zstd", 3}}) {
    const Gateway gateway = start(fmt::format("{0} on; {0}_comp_level {1}; {0}_min_length 0;", family, level));
    for (const std::string& text : {std::string{}, page, noise(70'000), repeat(page + noise(30'000), 40)}) {
      write_file(gateway.path("body.html"), body = text);
      for (const char* target : {"/body.html", "/proxied"}) {
        const Response response = gateway.get(target, {{"Accept-Encoding", coding}});
        EXPECT_EQ(response.header("Content-Encoding"), coding);
        EXPECT_TRUE(decoded(response) == text) << coding << level << ' ' << text.size() << target;
      }
    }
    EXPECT_LT(gateway.get("/page.html", {{"Accept-Encoding", coding}}).body.size(), page.size() / 20);
  }
}

TEST_F(Compression, RangesStayReadableAndSayThatTheyVary) {
  const Gateway gateway = start("gzip on; gzip_static on;");
  write_file(gateway.path("page.txt.gz"), run({"gzip", "-c"}, {.input = page}).out);
  const Response whole = gateway.get("/page.txt", {takes_gzip[0], {"Range", "bytes=0-9,20-29"}});
  EXPECT_EQ(whole.status, 200);
  EXPECT_EQ(decoded(whole), page);
  const Response part = gateway.get("/page.html", {{"Range", "bytes=0-9"}});
  EXPECT_EQ(part.body, page.substr(0, 10));
  EXPECT_EQ(part.header("Vary"), "Accept-Encoding");
}

TEST_F(Compression, TheCacheGivesNoPrecompressedFileToAClientThatIsLeftOut) {
  const RedisServer redis;
  const Gateway gateway = start(redis.block() + "gzip_static on; gzip_disable old;", "cache key=$uri ttl=1h;");
  write_file(gateway.path("page.txt.gz"), run({"gzip", "-c"}, {.input = page}).out);
  EXPECT_EQ(gateway.get("/page.txt", takes_gzip).header("Content-Encoding"), "gzip");
  EXPECT_EQ(gateway.get("/page.txt", {takes_gzip[0], {"User-Agent", "old"}}).body, page);
}

TEST_F(Compression, TheClientsPreferenceChoosesTheCoding) {
  const Gateway gateway = start("gzip on; brotli on; zstd on;");
  for (const auto& [accepted, chosen] : Headers{{"gzip, deflate, br, zstd", "br"},
                                                {"gzip, zstd", "zstd"},
                                                {"br;q=0.5, GZIP", "gzip"},
                                                {"gzip;q=0", absent},
                                                {"identity", absent},
                                                {"*", absent},
                                                {"", absent}}) {
    const Response response = gateway.get("/page.html", {{"Accept-Encoding", accepted}});
    EXPECT_EQ(response.header("Content-Encoding"), chosen) << accepted;
    EXPECT_EQ(response.header("Vary"), "Accept-Encoding") << accepted;
    EXPECT_EQ(decoded(response), page) << accepted;
  }
}

TEST_F(Compression, TheDirectivesLeaveOutTypesSizesAndClients) {
  const Gateway gateway = start(R"(gzip on; gzip_disable "^Old/" msie6; gzip_proxied auth no_etag;)",
                                "location = /page.txt { gzip_types text/plain; gzip_vary off; gzip_http_version 1.0; }"
                                "location = /other.txt { alias page.txt; }");
  const auto coding = [&gateway](const std::string& target, Headers headers = {},
                                 const std::string& version = "HTTP/1.1") {
    headers.push_back(takes_gzip[0]);
    return gateway.request({"GET", target, headers, "", version}).header("Content-Encoding");
  };
  EXPECT_EQ(coding("/page.html"), "gzip");
  EXPECT_EQ(coding("/short.html"), absent);
  EXPECT_EQ(coding("/other.txt"), absent);
  EXPECT_EQ(coding("/page.html", {{"User-Agent", "old/1"}}), absent);
  EXPECT_EQ(coding("/page.html", {{"User-Agent", "Mozilla/4.0 (compatible; MSIE 6.0)"}}), absent);
  EXPECT_EQ(coding("/page.html", {{"Via", "1.1 cdn"}}), absent);
  EXPECT_EQ(coding("/page.html", {{"Via", "1.1 cdn"}, {"Authorization", "Basic eDp5"}}), "gzip");
  EXPECT_EQ(coding("/page.html", {}, "HTTP/1.0"), absent);
  EXPECT_EQ(coding("/page.txt", {}, "HTTP/1.0"), "gzip");
  EXPECT_EQ(gateway.get("/page.txt", takes_gzip).header("Vary"), absent);
  EXPECT_EQ(gateway.get("/other.txt", takes_gzip).header("Vary"), absent);
}

TEST_F(Compression, ValidatorsAndRangesFitTheBytesThatAreSent) {
  const Gateway gateway = start("gzip on;");
  const std::string strong = gateway.get("/page.html").header("ETag");
  const Response compressed = gateway.get("/page.html", takes_gzip);
  EXPECT_EQ(compressed.header("ETag"), "W/" + strong);
  EXPECT_EQ(compressed.header("Accept-Ranges"), absent);

  const Response unchanged = gateway.get("/page.html", {takes_gzip[0], {"If-None-Match", "W/" + strong}});
  EXPECT_EQ(unchanged.status, 304);
  EXPECT_EQ(unchanged.header("ETag"), "W/" + strong);
  EXPECT_EQ(unchanged.header("Vary"), "Accept-Encoding");

  const Response ranged = gateway.get("/page.html", {takes_gzip[0], {"Range", "bytes=0-9"}});
  EXPECT_EQ(ranged.status, 200);
  EXPECT_EQ(decoded(ranged), page);
  EXPECT_EQ(gateway.get("/page.html", {{"Range", "bytes=0-9"}}).body, page.substr(0, 10));
  EXPECT_EQ(gateway.get("/page.html", {{"Range", "bytes=0-9"}, {"If-Range", "W/" + strong}}).status, 200);

  const Response head = gateway.request({"HEAD", "/page.html", takes_gzip});
  EXPECT_EQ(head.header("Content-Encoding"), "gzip");
  EXPECT_EQ(head.header("Content-Length"), absent);
}

TEST_F(Compression, ABackendsOwnChoicesStand) {
  const Gateway gateway = start("gzip on;");
  const Headers html{{"Content-Type", "text/html"}};
  for (const Response& reply : {Response{200, {html[0], {"Content-Encoding", "br"}}, page},
                                Response{200, {html[0], {"Cache-Control", "public, no-transform"}}, page},
                                Response{206, {html[0], {"Content-Range", "bytes 0-44999/90000"}}, page}}) {
    script = replies(reply);
    EXPECT_EQ(gateway.get("/proxied", takes_gzip).body, page) << reply.headers[1].first;
  }
  EXPECT_EQ(backend.last_request().header("Via"), absent) << "it would turn a backend's own gzip off";
}

TEST_F(Compression, EachEventCanBeDecodedBeforeTheNextIsSent) {
  for (const std::string setting : {"gzip on;", "gzip on; gzip_comp_level 5;", "brotli on;", "zstd on;"}) {
    std::atomic<int> seen = 0;
    script = [&seen](Call& call) {
      call.reply({.headers = {{"Content-Type", "text/html"}, {"Transfer-Encoding", "chunked"}}});
      for (int sent = 0; sent < 3; ++sent) {
        call.send(chunk(fmt::format("data: {}\n\n", sent)));
        call.wait_until([&] { return seen > sent; });
      }
      call.send(chunk(""));
    };
    const Gateway gateway = start(setting);
    Process curl{{"curl", "-sN", "--compressed", "-D-", fmt::format("http://127.0.0.1:{}/proxied", gateway.port())}};
    for (; seen < 3; ++seen)
      ASSERT_TRUE(eventually([&] { return contains(curl.out(), fmt::format("data: {}\n\n", seen.load())); }))
          << setting;
    EXPECT_EQ(curl.wait(), 0);
    EXPECT_THAT(curl.out(), HasSubstr("Content-Encoding"));
  }
}

TEST_F(Compression, APrecompressedFileIsSentToThoseWhoTakeIt) {
  const Gateway gateway =
      start("gzip_static on; brotli_static on; zstd_static on;", "location /always/ { alias ./; gzip_static always; }");
  for (const char* tool : {"gzip", "brotli", "zstd"}) ASSERT_EQ(run({tool, "-k", gateway.path("page.html")}).status, 0);
  for (const auto& [coding, suffix] : Headers{{"gzip", ".gz"}, {"br", ".br"}, {"zstd", ".zst"}, {absent, ""}}) {
    const Response response = gateway.get("/page.html", {{"Accept-Encoding", coding}});
    EXPECT_EQ(response.header("Content-Encoding"), coding);
    EXPECT_EQ(response.header("Content-Type"), "text/html");
    EXPECT_EQ(response.header("Vary"), "Accept-Encoding");
    EXPECT_TRUE(response.body == read_file(gateway.path("page.html" + suffix))) << coding;
  }
  EXPECT_EQ(gateway.get("/always/page.html").header("Content-Encoding"), "gzip");
  EXPECT_EQ(gateway.get("/short.html", takes_gzip).header("Vary"), absent);
  EXPECT_EQ(gateway.get("/page.html", {takes_gzip[0], {"Range", "bytes=1-"}}).body,
            read_file(gateway.path("page.html.gz")).substr(1));
}

TEST_F(Compression, OneCacheEntryServesEveryCodingAndSubrequestsGetPlainText) {
  const RedisServer redis;
  const Gateway gateway = start(redis.block() + "gzip on; brotli on;", R"(
    location /cached  { cache key=$uri ttl=1h; proxy_pass http://backend; }
    location /capture { default_type text/html; content_by_lua_block { ngx.print(ngx.location.capture("/proxied").body) } })");
  for (const char* coding : {"gzip", "br", absent, "gzip", "br"}) {
    const Response response = gateway.get("/cached", {{"Accept-Encoding", coding}});
    EXPECT_EQ(response.header("Content-Encoding"), coding);
    EXPECT_EQ(decoded(response), page);
  }
  EXPECT_EQ(backend.requests().size(), 1U);
  EXPECT_EQ(decoded(gateway.get("/capture", takes_gzip)), page);
}

TEST_F(Compression, ACachedReplyThatTheBackendCompressedGoesOnlyToClientsThatAskedForIt) {
  const std::string zipped = run({"gzip", "-c"}, {.input = page}).out;
  script = [&zipped](Call& call) {
    const bool compresses = call.request.header("Accept-Encoding") == "gzip";
    call.reply(compresses ? Response{200, {{"Content-Encoding", "gzip"}}, zipped} : Response{200, {}, page});
  };
  const RedisServer redis;
  const Gateway gateway =
      start(redis.block(), "location /cached { cache key=$uri ttl=1h; proxy_pass http://backend; }");
  EXPECT_EQ(gateway.get("/cached", takes_gzip).body, zipped);
  EXPECT_EQ(gateway.get("/cached", takes_gzip).header("X-Cache"), "HIT");
  EXPECT_EQ(gateway.get("/cached").body, page);
}

TEST_F(Compression, TheRatioIsLogged) {
  const Gateway gateway = start("gzip on; log_format ratio '$gzip_ratio $brotli_ratio';", "access_log stdout ratio;");
  const double size = static_cast<double>(gateway.get("/page.html", takes_gzip).body.size());
  EXPECT_THAT(gateway.access_lines(1), ElementsAre(fmt::format("{:.2f} -", static_cast<double>(page.size()) / size)));
}

}  // namespace
}  // namespace sluice::test
