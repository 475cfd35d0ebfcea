// `uwsgi_pass` to a real uWSGI.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr const char* application = R"(
def application(environ, start_response):
    if environ["PATH_INFO"] == "/cached":
        start_response("200 OK", [("Content-Length", "4")] if environ["QUERY_STRING"] else [])
        return [b"page"]
    body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"] or 0))
    seen = " ".join(environ.get(name, "-") for name in ("REQUEST_METHOD", "PATH_INFO", "QUERY_STRING", "HTTP_X_NAME", "SITE"))
    start_response("201 Created", [("X-Seen", seen), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")])
    return [body[:10], body[10:]]
)";

TEST(Uwsgi, AWsgiApplicationGetsItsVariablesAndItsBody) {
  const TempDir folder;
  folder.write("app.py", application);
  const int port = free_port();
  const Process uwsgi{{"uwsgi-core", "--plugin", "python3", "--socket", fmt::format("127.0.0.1:{}", port),
                       "--wsgi-file", folder.path("app.py")}};
  ASSERT_TRUE(eventually([&] { return is_listening(port); })) << uwsgi.err();
  const Gateway gateway{
      fmt::format(
          "upstream app {{ server 127.0.0.1:{} max_fails=0; server 127.0.0.1:{}; }} client_max_body_size 0; http2 on;",
          free_port(), port),
      "location / { include uwsgi_params; uwsgi_param SITE shop; uwsgi_request_buffering off; uwsgi_pass app; }"
      "location /cached { include uwsgi_params; cache key=$request_uri ttl=1h; uwsgi_pass app; }"};

  const Response response = gateway.get("/a%20b?c=d", {{"X-Name", "n"}});
  EXPECT_EQ(response.status, 201);
  EXPECT_EQ(response.header("X-Seen"), "GET /a b c=d n shop");
  EXPECT_EQ(response.header("Set-Cookie"), "a=1\nb=2");
  for (const auto& [target, status] : Headers{{"/cached", "MISS"}, {"/cached?with-length", "HIT"}}) {
    EXPECT_EQ(gateway.get(target).body, "page");
    EXPECT_EQ(gateway.get(target).header("X-Cache"), status) << target;
  }
  HttpClient client = gateway.connect();
  client.use_http2();
  EXPECT_EQ(client.post("/", "over HTTP/2").body, "over HTTP/2");
  EXPECT_TRUE(gateway.post("/", noise(3 * MiB)).body == noise(3 * MiB));
  EXPECT_EQ(gateway.post("/", chunk("one ") + chunk("two") + chunk(""), {{"Transfer-Encoding", "chunked"}}).body,
            "one two");
}

}  // namespace
}  // namespace sluice::test
