// `proxy_http_version 2`, with nginx as the server and a scripted backend behind that.

#include "support/harness.hpp"
#include "support/load.hpp"
#include "support/nginx.hpp"

namespace sluice::test {
namespace {

class Http2Upstream : public Test {
 protected:
  Authority authority;
  int tls_port = free_port();
  int brief_port = free_port();
  Backend backend{[](Call& call) { call.request.target.starts_with("/held") ? held(call) : echo(call); }};
  Nginx nginx{backend.upstream() + fmt::format(R"(
    client_max_body_size 0;
    server {{ listen 127.0.0.1:{} http2; keepalive_requests 7; return 200; }}
    server {{
      listen 127.0.0.1:@PORT@ http2;
      listen 127.0.0.1:{} ssl http2; {}
      add_header X-Seen "$server_protocol $host $http_x_set";
      add_header X-Connection $connection;
      location / {{ proxy_pass http://backend; }}
    }})",
                                               brief_port, tls_port, authority.issue("localhost").directives())};
  Gateway gateway{"proxy_http_version 2; client_max_body_size 0; proxy_set_header X-Set set; access_log off;",
                  fmt::format(R"(
    location /          {{ proxy_pass http://127.0.0.1:{0}; }}
    location /held-long {{ proxy_pass http://127.0.0.1:{0}; proxy_read_timeout 200ms; }}
    location /brief     {{ proxy_pass http://127.0.0.1:{1}; }}
    location /tls       {{ proxy_pass https://127.0.0.1:{2}; proxy_ssl_name localhost; proxy_ssl_trusted_certificate {3}; }})",
                              nginx.port(), brief_port, tls_port, authority.file())};
};

TEST_F(Http2Upstream, BodiesAndHeadersPassWithAndWithoutTls) {
  for (const char* target : {"/", "/tls"}) {
    for (const std::size_t size : {std::size_t{1}, 70 * KiB, 5 * MiB}) {
      const Response response = gateway.post(target, noise(size));
      EXPECT_TRUE(response.body == noise(size)) << target << size;
      EXPECT_EQ(response.header("X-Seen"), "HTTP/2.0 127.0.0.1 set");
    }
  }
  EXPECT_EQ(gateway.request({"HEAD", "/abc"}).header("Content-Length"), "4");
}

TEST_F(Http2Upstream, RequestsShareAConnectionAndATimeoutEndsOnlyItsOwn) {
  std::vector<HttpClient> clients;
  clients.reserve(20);
  for (int i = 0; i < 20; ++i) clients.emplace_back(gateway.port()).start({"GET", fmt::format("/held/{}", i)});
  ASSERT_TRUE(backend.receives(20));
  const std::string connection = gateway.get("/").header("X-Connection");
  EXPECT_TRUE(is_error(gateway.get("/held-long"), 504));
  backend.release();
  for (int i = 0; i < 20; ++i) {
    const Response response = clients[i].read_response();
    EXPECT_EQ(response.body, fmt::format("/held/{}", i));
    EXPECT_EQ(response.header("X-Connection"), connection);
  }
}

TEST_F(Http2Upstream, NoRequestFailsWhenTheServerKeepsSendingGoaway) {
  Load load{{gateway.port()}, {.clients = 8, .request = [](int) { return Request{"POST", "/brief", {}, "body"}; }}};
  ASSERT_TRUE(load.advances(1000));
  EXPECT_THAT(load.stop(), ElementsAre(Key(200)));
}

}  // namespace
}  // namespace sluice::test
