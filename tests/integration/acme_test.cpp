// Certificates from Pebble, a real ACME server, on loopback.

#include <deque>
#include <filesystem>
#include <set>
#include <thread>

#include "support/certificates.hpp"
#include "support/config_check.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

class Acme : public Test {
 protected:
  /// Pebble sends HTTP challenges to the balancer, and TLS ones to the first gateway.
  void start_authority(int lifetime_seconds = 86'400, const std::string& more = "") {
    const Certificate own = authority.issue("localhost");
    write_file(folder.path("pebble.json"),
               fmt::format(R"({{"pebble": {{"listenAddress": "127.0.0.1:{}", "certificate": "{}", "privateKey": "{}",
        "httpPort": {}, "tlsPort": {}, "certificateValidityPeriod": {} {} }}}})",
                           port, own.file, own.key, balancer.port(), tls_ports[0], lifetime_seconds, more));
    pebble.emplace(std::vector<std::string>{"pebble", "-config", folder.path("pebble.json")},
                   ProcessOptions{.env = {"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=15", "PEBBLE_AUTHZREUSE=0",
                                          "PEBBLE_ALTERNATE_ROOTS=1"}});
    ASSERT_TRUE(eventually([this] { return is_listening(port); })) << pebble->out() << pebble->err();
  }
  std::size_t orders() const { return occurrences(pebble->out(), "Added order"); }

  WholeFile configuration(std::size_t gateway, const std::string& http, const std::string& issuer = "",
                          const std::string& certificate = "") const {
    const std::string text =
        fmt::format(R"(worker_processes 2; http {{ access_log off; {}
        acme_issuer test {{ uri https://localhost:{}/dir; ssl_trusted_certificate {}; contact a@example.com; accept_terms_of_service; {} }}
        server {{ listen 127.0.0.1:@PORT@; server_name localhost; return 301 https://$host$request_uri; }}
        server {{ listen 127.0.0.1:@PORT@; server_name 127.0.0.1; {} }}
        server {{ listen 127.0.0.1:{} ssl; server_name localhost; acme_certificate test {};
                 ssl_certificate $acme_certificate; ssl_certificate_key $acme_certificate_key; return 200 hello; }} }})",
                    http, port, authority.file(), issuer, observed, tls_ports.at(gateway), certificate);
    return {text};
  }
  Gateway& add_gateway(const std::string& http, const std::string& issuer = "", const std::string& certificate = "") {
    return gateways.emplace_back(configuration(gateways.size(), http, issuer, certificate));
  }
  /// The serial number and the key's kind, or empty text if the handshake fails.
  std::string served_by(std::size_t gateway) const {
    return run({"sh", "-c",
                fmt::format("openssl s_client -connect 127.0.0.1:{} -servername localhost </dev/null | openssl x509 "
                            "-noout -serial -text | grep -E '^serial|Public-Key'",
                            tls_ports.at(gateway))})
        .out;
  }
  bool all_serve_one_other_than(const std::string& earlier, std::size_t first = 0) const {
    return eventually([&] {
      std::set<std::string> seen;
      for (std::size_t i = first; i < gateways.size(); ++i) seen.insert(served_by(i));
      return seen.size() == 1 && !seen.begin()->empty() && *seen.begin() != earlier;
    });
  }
  static std::string status_of(const Gateway& gateway) {
    const std::string token = lines(read_file(gateway.path("data/admin-token"))).at(0);
    return gateway.get("/admin/api/status", {{"Host", "127.0.0.1"}, {"Authorization", "Bearer " + token}})
        .json("/data/certificates");
  }

  TempDir folder;
  Authority authority;
  RedisServer redis;
  const int port = free_port();
  const std::array<int, 3> tls_ports{free_port(), free_port(), free_port()};
  std::atomic<int> answering_port = 0;
  Backend balancer{[this](Call& call) {
    call.wait_until([this] { return answering_port != 0; });
    const Response answer = HttpClient{answering_port}.get(call.request.target, {{"Host", "localhost"}});
    call.reply({.status = answer.status, .body = answer.body});
  }};
  std::optional<Process> pebble;
  std::deque<Gateway> gateways;
};

TEST_F(Acme, AFleetGetsOneCertificateWithOneOrderAndRenewsItUnderLoad) {
  start_authority(20);
  for (int i = 0; i < 3; ++i) add_gateway(redis.block());
  answering_port = gateways[2].port();
  ASSERT_TRUE(all_serve_one_other_than("")) << pebble->out();
  EXPECT_EQ(orders(), 1U);
  const std::string first = served_by(0);

  std::atomic<int> handshakes = 0;
  std::atomic<int> failures = 0;
  {
    const std::jthread load{[&](const std::stop_token& stop) {
      while (!stop.stop_requested() && handshakes < 100'000) {
        try {
          HttpClient client{tls_ports.at(handshakes++ % 3)};
          client.start_tls("localhost");
          failures += client.get("/").body == "hello" ? 0 : 1;
        } catch (const std::exception&) {
          ++failures;
        }
      }
    }};
    ASSERT_TRUE(eventually([this] { return orders() == 2; }));
    EXPECT_TRUE(all_serve_one_other_than(first));
  }
  EXPECT_GT(handshakes, 30);
  EXPECT_EQ(failures, 0);
  EXPECT_EQ(orders(), 2U);
}

TEST_F(Acme, AnotherGatewayFinishesTheOrderOfOneThatIsKilled) {
  start_authority();
  add_gateway(redis.block());
  ASSERT_TRUE(balancer.receives(1));
  ASSERT_EQ(gateways[0].stop(SIGKILL), 128 + SIGKILL);
  answering_port = add_gateway(redis.block()).port();
  add_gateway(redis.block());
  EXPECT_TRUE(all_serve_one_other_than("", 1)) << pebble->out();
  EXPECT_EQ(orders(), 1U);
}

TEST_F(Acme, KeysAreSealedAndARestartNeedsNeitherRedisNorTheAuthority) {
  start_authority();
  Gateway& gateway = add_gateway(redis.block("timeout 1s;") + "acme_secret 0123456789abcdef;",
                                 "account_key rsa:2048; common_name_in_csr on; preferred_chain other;", "key=rsa");
  answering_port = gateway.port();
  ASSERT_TRUE(all_serve_one_other_than("")) << pebble->out();
  const std::string served = served_by(0);
  EXPECT_THAT(served, HasSubstr("2048 bit"));
  EXPECT_THAT(gateway.get("/metrics", {{"Host", "127.0.0.1"}}).body,
              ContainsRegex("expiry_timestamp_seconds.certificate=.localhost .test, rsa:2048... [1-9]"));
  redis.command({"CONFIG", "SET", "rdbcompression", "no"});
  redis.command({"SAVE"});
  const std::string redis_folder = redis.command({"CONFIG", "GET", "dir"}).items.at(1).text;
  EXPECT_EQ(run({"grep", "-rlD", "skip", "PRIVATE KEY", redis_folder, gateway.path("data")}).out, "");
  std::filesystem::remove(redis_folder + "/dump.rdb");

  pebble.reset();
  redis.kill();
  ASSERT_EQ(gateway.stop(), 0);
  gateway.start();
  EXPECT_EQ(served_by(0), served);
}

TEST_F(Acme, TheOldCertificateServesItsNamesUntilOneForNewSettingsArrives) {
  start_authority();
  Gateway& gateway = add_gateway(redis.block());
  answering_port = gateway.port();
  ASSERT_TRUE(all_serve_one_other_than("")) << pebble->out();
  const std::string first = served_by(0);
  pebble.reset();
  std::filesystem::remove_all(gateway.path("data/acme"));
  ASSERT_EQ(gateway.reload(configuration(0, redis.block())).status, 0);

  const std::string sealed = redis.block() + "acme_secret 0123456789abcdef;";
  ASSERT_EQ(gateway.reload(configuration(0, sealed, "", "localhost. new.test")).status, 0);
  EXPECT_EQ(served_by(0), first);
  EXPECT_TRUE(eventually([&] { return contains(status_of(gateway), "retries_at"); }));
  ASSERT_EQ(gateway.stop(), 0);
  gateway.start();
  EXPECT_EQ(served_by(0), first);

  start_authority();
  ASSERT_EQ(gateway.reload(configuration(0, sealed)).status, 0);
  ASSERT_TRUE(all_serve_one_other_than(first)) << pebble->out();
  const auto has_a_clear_key = [&] {
    return run({"grep", "-rqD", "skip", "PRIVATE KEY", gateway.path("data")}).status == 0 ||
           std::ranges::any_of(redis.keys(), [this](const std::string& key) {
             const std::string text = contains(key, ":account:") ? redis.command({"GET", key}).text
                                      : contains(key, ":certificate:")
                                          ? redis.command({"HGET", key, "certificate"}).text
                                          : "";
             return contains(text, "PRIVATE KEY");
           });
  };
  EXPECT_TRUE(eventually([&] { return !has_a_clear_key(); }));
}

TEST_F(Acme, AServerThatRejectsHandshakesStillAnswersChallenges) {
  start_authority();
  add_gateway(
      fmt::format("server {{ listen 127.0.0.1:{} ssl default_server; ssl_reject_handshake on; }}", tls_ports[0]),
      "challenge tls-alpn-01;", "localhost 127.0.0.1");
  ASSERT_TRUE(all_serve_one_other_than("")) << pebble->out();
  EXPECT_THAT(run({"curl", "-ksS", fmt::format("https://127.0.0.1:{}/", tls_ports[0])}).err,
              HasSubstr("unrecognized name"));
}

TEST_F(Acme, OneGatewayAnswersOverTlsWithAnExternalAccount) {
  const std::string key = "c2x1aWNlLXRlc3Qtc2x1aWNlLXRlc3Qtc2x1aWNlLXRlc3Q";
  start_authority(
      86'400,
      fmt::format(R"(, "externalAccountBindingRequired": true, "externalAccountMACKeys": {{"shop": "{}"}})", key));
  add_gateway("", "challenge tls-alpn-01; account_key ecdsa:521; external_account_key shop data:" + key + ';',
              "key=ecdsa:384");
  ASSERT_TRUE(eventually([this] { return contains(served_by(0), "384 bit"); })) << pebble->out();
  EXPECT_THAT(balancer.requests(), IsEmpty());
}

TEST_F(Acme, AnAbsentAuthorityIsTriedAgainAndAFailedChallengeWaits) {
  const Backend stranger{replies({.status = 404})};
  answering_port = stranger.port();
  const Gateway& gateway = add_gateway(redis.block());
  ASSERT_TRUE(eventually([&] { return contains(status_of(gateway), "cannot connect"); }));
  start_authority();
  ASSERT_TRUE(eventually([&] { return contains(status_of(gateway), "localhost could not be validated"); }));
  EXPECT_TRUE(throughout(2500ms, [this] { return orders() == 1; }));
  EXPECT_EQ(served_by(0), "");
  EXPECT_EQ(gateway.get("/.well-known/acme-challenge/other", {{"Host", "localhost"}}).status, 301);
}

TEST(AcmeSettings, NoAuthorityIsUsedWithoutItsTermsAndMistakesAreNamed) {
  const std::string issuer = "acme_issuer a { uri https://localhost:1/dir; accept_terms_of_service; }";
  const std::string uses =
      "listen 127.0.0.1:8443 ssl; ssl_certificate $acme_certificate; ssl_certificate_key $acme_certificate_key;";
  EXPECT_THAT(refusal_of("acme_issuer a { uri https://localhost:1/dir; }", ""), HasSubstr("accept_terms_of_service"));
  EXPECT_THAT(refusal_of("acme_issuer a { uri https://ann:hunter2@localhost:1/dir; }", ""),
              AllOf(HasSubstr("expected the URL"), Not(HasSubstr("hunter2"))));
  EXPECT_THAT(refusal_of(issuer, uses), HasSubstr(R"(has no "acme_certificate")"));
  EXPECT_THAT(refusal_of(issuer, uses + "acme_certificate a *.example.com;"), HasSubstr("no wildcard"));
  EXPECT_THAT(refusal_of(issuer, "return 200 $acme_certificate_key;"), HasSubstr("acme_certificate_key"));
}

TEST(ServerCertificates, AFilesExpiryIsReportedAndTicketKeysRotate) {
  Authority authority;
  const int port = free_port();
  const Gateway gateway{
      "", fmt::format("listen 127.0.0.1:{} ssl; {} ssl_session_timeout 1s; location = /health {{ health; }} {}", port,
                      authority.issue("localhost").directives(), observed)};
  EXPECT_THAT(gateway.get("/metrics").body,
              ContainsRegex(R"(sluice_certificate_expiry_timestamp_seconds\{certificate="[^"]+"\} [1-9])"));
  EXPECT_THAT(gateway.admin("GET", "status").json("/data/certificates"), HasSubstr("expires_at"));
  EXPECT_THAT(gateway.get("/health").body, Not(HasSubstr("certificates")));

  // A ticket starts with its key's name.
  const auto key_name = [port] {
    return run({"sh", "-c",
                fmt::format(
                    "openssl s_client -tls1_2 -connect 127.0.0.1:{} </dev/null | grep -A1 'TLS session ticket:'",
                    port)})
        .out;
  };
  const std::string first = key_name();
  ASSERT_THAT(first, HasSubstr("0000 - "));
  EXPECT_TRUE(eventually([&] { return key_name() != first; }));
}

}  // namespace
}  // namespace sluice::test
