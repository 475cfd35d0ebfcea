// `listen … proxy_protocol`, behind a real HAProxy.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

std::string site(const std::string& listen_options, const std::string& trusted = "127.0.0.1") {
  return fmt::format(R"(http {{ server {{
    listen 127.0.0.1:@PORT@ proxy_protocol {}
    set_real_ip_from {}; real_ip_header proxy_protocol; http2 on; client_header_timeout 500ms;
    location / {{ respond 200 "$remote_addr $proxy_protocol_addr $proxy_protocol_server_port $proxy_protocol_tlv_unique_id"; }}
  }} }})",
                     listen_options, trusted);
}

TEST(ProxyProtocol, HaproxyPassesTheClientsAddressInBothVersions) {
  Authority authority;
  const Gateway plain{WholeFile{site(";")}};
  const Gateway secure{WholeFile{site("ssl;" + authority.issue("localhost").directives())}};
  for (const auto& [option, id] : Headers{{"send-proxy", ""}, {"send-proxy-v2 proxy-v2-options unique-id", "one"}}) {
    for (const Gateway* gateway : {&plain, &secure}) {
      const TempDir folder;
      const int port = free_port();
      folder.write("haproxy.cfg", fmt::format("global\n maxconn 10\nlisten front\n mode tcp\n unique-id-format one\n "
                                              "bind 127.0.0.1:{}\n server one 127.0.0.1:{} {}\n",
                                              port, gateway->port(), option));
      const Process haproxy{{"/usr/sbin/haproxy", "-db", "-f", folder.path("haproxy.cfg")}};
      ASSERT_TRUE(eventually([&] { return is_listening(port); })) << haproxy.err();
      for (const bool uses_http2 : {false, true}) {
        HttpClient client{port, {.from = "127.0.0.9"}};
        if (gateway == &secure) client.start_tls("localhost", nullptr, uses_http2);
        if (uses_http2) client.use_http2();
        for (int i = 0; i < 2; ++i) EXPECT_EQ(client.get("/").body, fmt::format("127.0.0.9 127.0.0.9 {} {}", port, id));
      }
    }
  }
}

TEST(ProxyProtocol, ACertificateInTheHeaderMakesARequestPersonal) {
  const RedisServer redis;
  const Gateway gateway{WholeFile{"http {" + redis.block() + R"(server { listen 127.0.0.1:@PORT@ proxy_protocol;
    location / { cache key=$uri ttl=1h; respond 200 $proxy_protocol_tlv_ssl_cn; } } })"}};
  for (const std::string name : {"ann", "bob"}) {
    HttpClient client = gateway.connect();
    client.send(std::string{"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x1a"
                            "aaaabbbbccdd\x20\0\x0b\x07\0\0\0\0\x22\0\x03",
                            39} +
                name);
    EXPECT_EQ(client.get("/").body, name);
  }
}

TEST(ProxyProtocol, OnlyATrustedPeerIsBelievedAndTheHeaderIsRequired) {
  const Gateway gateway{WholeFile{site(";", "127.0.0.2")}};
  const auto seen = [&gateway](const std::string& from, const std::string& header) {
    HttpClient client = gateway.connect({.from = from});
    client.send_split(header, 9);
    return client.get("/").body;
  };
  EXPECT_EQ(seen("127.0.0.2", "PROXY TCP6 2001:db8::1 ::1 1 443\r\n"), "2001:db8::1 2001:db8::1 443 ");
  EXPECT_EQ(seen("127.0.0.3", "PROXY TCP4 192.0.2.1 192.0.2.2 1 443\r\n"), "127.0.0.3 192.0.2.1 443 ");
  EXPECT_EQ(seen("127.0.0.2", "PROXY UNKNOWN\r\n"), "127.0.0.2   ");
  EXPECT_THROW(gateway.get("/"), ConnectionClosed);
  EXPECT_TRUE(gateway.logs_error("header is missing or invalid"));
  Connection stalled{gateway.port()};
  stalled.send("PROXY TCP4");
  EXPECT_TRUE(stalled.closed_by_peer());
}

}  // namespace
}  // namespace sluice::test
