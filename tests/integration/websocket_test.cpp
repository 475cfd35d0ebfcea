#include "support/websocket.hpp"

#include "support/harness.hpp"

namespace sluice::test {
namespace {

constexpr auto switched = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";

HttpClient open_socket(const Gateway& gateway) {
  HttpClient client = gateway.connect();
  client.start(websocket_request());
  const Response head = read_response_head(client);
  EXPECT_EQ(head.status, 101);
  EXPECT_EQ(head.header("Upgrade"), "websocket");
  EXPECT_EQ(head.header("Connection"), "upgrade");
  return client;
}

TEST(WebSocket, PassesWithOrWithoutNginxsRecipeAndOutlivesAReload) {
  for (const char* recipe : {"", R"(map $http_upgrade $connection_upgrade { default upgrade; '' close; }
                                    proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $connection_upgrade;)"}) {
    Backend backend{websocket_echo};
    Gateway gateway{backend.upstream() + recipe, proxy_all};
    HttpClient client = open_socket(gateway);
    EXPECT_EQ(read_websocket_frame(client), "hello");
    ASSERT_EQ(gateway.reload("", "return 404;").status, 0);
    client.send(websocket_frame("one", true) + websocket_frame("two", true));
    EXPECT_EQ(read_websocket_frame(client), "echo: one");
    EXPECT_EQ(read_websocket_frame(client), "echo: two");
    client.close();
    EXPECT_THAT(gateway.access_lines(1).at(0), HasSubstr("\" 101 "));
    EXPECT_TRUE(eventually([&] { return backend.open_connections() == 0; }));
  }
}

TEST(WebSocket, CarriesMuchBothWaysInBoundedMemoryAndPassesOnAHalfClose) {
  const std::string data = noise(24 * MiB);
  Backend backend{[&](Call& call) {
    call.send(switched);
    call.send(call.connection.read_to_end());
    call.close();
  }};
  Gateway gateway{backend.upstream(), proxy_all};
  const std::size_t before = gateway.process().rss();
  HttpClient client = open_socket(gateway);
  client.send(data);
  client.shutdown_write();
  EXPECT_TRUE(client.read_to_end() == data);
  EXPECT_LT(gateway.process().peak_rss(), before + 4 * MiB);
}

TEST(WebSocket, AnIdleOneIsClosedAfterTheReadTimeout) {
  Backend backend{websocket_echo};
  Gateway gateway{backend.upstream() + "proxy_read_timeout 1s;", proxy_all};
  HttpClient client = open_socket(gateway);
  EXPECT_EQ(read_websocket_frame(client), "hello");
  EXPECT_TRUE(client.closed_by_peer());
}

TEST(WebSocket, ARefusedUpgradeStaysHttpAndNoOtherProtocolIsOffered) {
  Backend backend{replies({403})};
  Gateway gateway{backend.upstream(), std::string{proxy_all} + "location /private { return 401; }"};
  HttpClient client = gateway.connect();
  EXPECT_EQ(client.request(websocket_request()).status, 403);
  EXPECT_EQ(client.get("/private").status, 401);
  client.get("/", {{"Connection", "Upgrade"}, {"Upgrade", "h2c"}});
  EXPECT_EQ(backend.last_request().header("Upgrade"), absent);
}

}  // namespace
}  // namespace sluice::test
