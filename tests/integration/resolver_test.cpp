// `resolver` is obeyed, against a real DNS server.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

class Resolver : public Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(eventually([this] { return is_listening(port); })) << dnsmasq.err();
  }
  std::string write_hosts(const std::string& address) const {
    folder.write("hosts", address + " app.test\n");
    return folder.path("hosts");
  }
  void move_to(const std::string& address) {
    write_hosts(address);
    dnsmasq.signal(SIGHUP);
  }
  std::string directive(const std::string& options = "") const {
    return fmt::format("resolver 127.0.0.1:{} {};", port, options);
  }
  std::string by_variable() const {
    return fmt::format("location / {{ proxy_pass http://$arg_host:{}; }}", first.port());
  }

  Backend first{replies({.body = "first"})};
  Backend second{replies({.body = "second"}), {.host = "127.0.0.2", .port = first.port()}};
  TempDir folder;
  int port = free_port();
  Process dnsmasq{{"/usr/sbin/dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--no-hosts",
                   "--local=/test/", "--local-ttl=3600", "--log-queries", "--bind-interfaces",
                   "--listen-address=127.0.0.1", fmt::format("--port={}", port),
                   "--addn-hosts=" + write_hosts("127.0.0.1")}};
};

TEST_F(Resolver, AnAnswerLastsForItsTimeToLiveUnlessValidSaysOtherwise) {
  const Gateway by_ttl{directive("ipv6=off"), by_variable()};
  const Gateway by_valid{directive("valid=100ms ipv6=off"), by_variable()};
  EXPECT_EQ(by_ttl.get("/?host=app.test").body, "first");
  EXPECT_EQ(by_valid.get("/?host=app.test").body, "first");
  move_to("127.0.0.2");
  EXPECT_TRUE(eventually([&] { return by_valid.get("/?host=app.test").body == "second"; }));
  EXPECT_EQ(by_ttl.get("/?host=app.test").body, "first");
  EXPECT_THAT(dnsmasq.err(), Not(HasSubstr("AAAA")));
  EXPECT_TRUE(is_error(by_ttl.get("/?host=missing.test"), 502));
  EXPECT_TRUE(by_ttl.logs_error("could not be resolved"));
}

TEST_F(Resolver, NeitherAKeptConnectionNorAnOldAddressOutlivesItsName) {
  const Gateway gateway{directive("valid=100ms ipv6=off"), by_variable()};
  EXPECT_EQ(gateway.get("/?host=app.test").body, "first");
  move_to("127.0.0.2");
  ASSERT_TRUE(eventually([&] { return occurrences(dnsmasq.err(), "read ") == 2; }));
  ASSERT_TRUE(throughout(250ms, [&] { return first.open_connections() == 1; }));
  EXPECT_EQ(gateway.get("/?host=app.test").body, "second");
  folder.write("hosts", "");
  dnsmasq.signal(SIGHUP);
  EXPECT_TRUE(eventually([&] { return gateway.get("/?host=app.test").status == 502; }));
}

TEST_F(Resolver, UpstreamBlocksAndLuaSocketsUseIt) {
  const Gateway gateway{
      fmt::format("upstream backend {{ {} server app.test:{} resolve; }}", directive(), first.port()),
      proxy_all +
          fmt::format(
              R"(location /lua {{ {} content_by_lua_block {{ ngx.print(ngx.socket.tcp():connect("app.test", {})) }} }})",
              directive(), first.port())};
  EXPECT_EQ(gateway.get("/").body, "first");
  EXPECT_EQ(gateway.get("/lua").body, "1");
}

TEST_F(Resolver, ASilentServerDelaysOnlyTheNamesThatAreAskedOfIt) {
  const Gateway gateway{directive() + "resolver_timeout 300ms;", by_variable()};
  dnsmasq.freeze();
  std::vector<HttpClient> waiting;
  waiting.reserve(20);
  for (int i = 0; i < 20; ++i) waiting.emplace_back(gateway.port()).start({"GET", fmt::format("/?host=n{}.test", i)});
  EXPECT_EQ(gateway.get("/?host=127.0.0.1").body, "first");
  for (HttpClient& client : waiting) EXPECT_TRUE(is_error(client.read_response(), 502));
  EXPECT_TRUE(gateway.logs_error("did not answer in time"));
  dnsmasq.thaw();
  EXPECT_EQ(gateway.get("/?host=app.test").body, "first");
}

}  // namespace
}  // namespace sluice::test
