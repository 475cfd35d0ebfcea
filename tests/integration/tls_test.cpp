#include "support/browser.hpp"
#include "support/harness.hpp"
#include "support/websocket.hpp"

namespace sluice::test {
namespace {

class Tls : public Test {
 protected:
  static std::string server(const Certificate& certificate, std::string_view body) {
    return fmt::format("server {{ listen 127.0.0.1:@PORT@ ssl; {} {} }}", certificate.directives(), body);
  }
  static WholeFile file(const std::string& http) { return {"worker_processes 2; http { " + http + " }"}; }

  static HttpClient connect(const Gateway& gateway, const std::string& name = "localhost",
                            const Certificate* own = nullptr) {
    HttpClient client = gateway.connect();
    client.start_tls(name, own);
    return client;
  }

  /// The body of a GET by OpenSSL's own client, which can keep a session in a file.
  static std::string fetch(const Gateway& gateway, const std::string& name, std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"openssl", "s_client", "-quiet", "-connect",
                                 fmt::format("127.0.0.1:{}", gateway.port()), "-servername", name});
    const std::string reply = run(flags, {.input = "GET / HTTP/1.0\r\nHost: " + name + "\r\n\r\n"}).out;
    return contains(reply, "\r\n\r\n") ? reply.substr(reply.find("\r\n\r\n") + 4) : "(no reply)";
  }

  Authority authority;
  Certificate site = authority.issue("localhost");
  TempDir folder;
};

TEST_F(Tls, CurlVerifiesItAndTheSchemeFollows) {
  Gateway gateway{file(server(
      site,
      R"(location / { return 200 "$scheme $https $ssl_protocol $ssl_server_name"; } location /old { return 301 /new; })"))};
  const std::string url = fmt::format("https://localhost:{}", gateway.port());
  EXPECT_EQ(run({"curl", "-sS", "--noproxy", "*", "--cacert", authority.file(), "-L", url + "/old"}).out,
            "https on TLSv1.3 localhost");
  EXPECT_EQ(connect(gateway).get("/old").header("Location"), url + "/new");
}

TEST_F(Tls, TheNameThatIsAskedForChoosesTheCertificateAndTheProtocols) {
  Gateway gateway{file(
      server(site, "return 200 default;") +
      server(authority.issue("shop"), "server_name *.shop.test; ssl_protocols TLSv1.2; return 200 $ssl_protocol;") +
      server(authority.issue("numbered"), R"(server_name "~^n\d+$"; ssl_protocols TLSv1.3;)") +
      "server { listen 127.0.0.1:@PORT@; server_name closed.test; ssl_reject_handshake on; }")};
  EXPECT_EQ(connect(gateway, "A.Shop.test").tls_name(), "shop");
  EXPECT_EQ(connect(gateway, "n42").tls_name(), "numbered");
  for (const char* name : {"", "other.test"}) EXPECT_EQ(connect(gateway, name).tls_name(), "localhost");
  EXPECT_THROW(connect(gateway, "closed.test"), ConnectionClosed);
  EXPECT_EQ(fetch(gateway, "a.shop.test", {}), "TLSv1.2");
  EXPECT_EQ(fetch(gateway, "n1", {"-tls1_2"}), "(no reply)");
}

TEST_F(Tls, SessionsResumeOnAnyWorkerAndAfterAReload) {
  for (const char* storage : {"", "ssl_session_tickets off; ssl_session_cache shared:SSL:1m;"}) {
    const WholeFile config = file(storage + server(site, "return 200 $ssl_session_reused;"));
    Gateway gateway{config};
    for (const char* version : {"-tls1_2", "-tls1_3"}) {
      EXPECT_EQ(fetch(gateway, "localhost", {version, "-sess_out", folder.path("session")}), ".");
      ASSERT_EQ(gateway.reload(config).status, 0);
      EXPECT_EQ(fetch(gateway, "localhost", {version, "-sess_in", folder.path("session")}), "r") << storage << version;
    }
  }
}

TEST_F(Tls, AReloadRenewsTheCertificateAndABadOneChangesNothing) {
  const WholeFile config = file(server(site, "return 200;"));
  Gateway gateway{config};
  HttpClient earlier = connect(gateway);
  const Certificate renewed = authority.issue("renewed");
  write_file(site.file, read_file(renewed.file));
  EXPECT_THAT(gateway.reload(config).err, HasSubstr("cannot use the certificate's key"));
  EXPECT_EQ(connect(gateway).tls_name(), "localhost");
  write_file(site.key, read_file(renewed.key));
  ASSERT_EQ(gateway.reload(config).status, 0);
  EXPECT_EQ(connect(gateway).tls_name(), "renewed");
  EXPECT_EQ(earlier.get("/").status, 200);
}

TEST_F(Tls, ClientCertificatesAreCheckedAndCannotBeAvoidedByAnotherName) {
  Authority others;
  const Certificate ann = authority.issue("ann");
  const Certificate stranger = others.issue("ann");
  const auto checking = [&](std::string_view name, std::string_view mode, const Authority& by) {
    return server(
        site,
        fmt::format(
            R"(server_name {}; ssl_verify_client {}; ssl_client_certificate {}; return 200 "$ssl_client_verify $ssl_client_s_dn";)",
            name, mode, by.file()));
  };
  Gateway gateway{file(checking("open", "off", authority) + checking("strict", "on", authority) +
                       checking("lenient", "optional", authority) + checking("theirs", "on", others))};
  const auto get = [&](const char* name, const char* host, const Certificate* own) {
    return connect(gateway, name, own).get("/", {{"Host", host}});
  };
  EXPECT_EQ(get("strict", "strict", &ann).body, "SUCCESS CN=ann");
  EXPECT_EQ(get("strict", "strict", nullptr).json("/error"), "no_certificate");
  EXPECT_EQ(get("strict", "strict", &stranger).json("/error"), "bad_certificate");
  EXPECT_EQ(get("lenient", "lenient", nullptr).body, "NONE ");
  EXPECT_EQ(get("lenient", "lenient", &stranger).status, 400);
  EXPECT_EQ(get("open", "strict", nullptr).status, 421);
  EXPECT_EQ(get("theirs", "strict", &stranger).status, 421);
  EXPECT_EQ(get("theirs", "open", &stranger).body, "NONE ");
  EXPECT_EQ(
      fetch(gateway, "theirs", {"-cert", stranger.file, "-key", stranger.key, "-sess_out", folder.path("session")}),
      "SUCCESS CN=ann");
  EXPECT_THAT(fetch(gateway, "strict", {"-sess_in", folder.path("session")}), HasSubstr("no_certificate"));
}

TEST_F(Tls, PlainHttpIsToldSoAndAStalledHandshakeIsTimedOut) {
  Gateway gateway{file("client_header_timeout 1s;" + server(site, "return 200;") +
                       server(site, "server_name moved; error_page 497 =301 https://$host$request_uri;"))};
  EXPECT_EQ(gateway.get("/").json("/error"), "plain_http");
  EXPECT_EQ(gateway.get("/a", {{"Host", "moved"}}).header("Location"), "https://moved/a");
  Connection silent{gateway.port()};
  Connection stalled{gateway.port()};
  stalled.send("\x16\x03\x01");
  EXPECT_TRUE(silent.closed_by_peer() && stalled.closed_by_peer());
}

TEST_F(Tls, BodiesOfAnySizeAndPipelinedRequestsPassThroughTlsOnBothSides) {
  Backend backend{echo, {.tls = site}};
  Gateway gateway{file("client_max_body_size 0; proxy_ssl_trusted_certificate " + authority.file() + ";" +
                       server(site, fmt::format("location / {{ proxy_pass https://localhost:{}; }}", backend.port())))};
  HttpClient client = connect(gateway);
  for (const std::size_t size : {1, 4000, 16'383, 16'384, 16'385, 32'768, 65'536, 3'000'000}) {
    const std::string body = noise(size);
    ASSERT_TRUE(client.post("/", body).body == body) << size;
  }
  client.send(repeat(serialize(Request{.target = "/" + repeat("p", 900)}), 60));
  for (int i = 0; i < 60; ++i) ASSERT_EQ(client.read_response().body.size(), 901U);
  EXPECT_EQ(backend.connections(), 1);
}

TEST_F(Tls, AnUpstreamIsVerifiedByDefaultAndNeverBorrowsALaxConnection) {
  Backend backend{[](Call& call) { call.reply({.body = call.connection.tls_name()}); }, {.tls = site}};
  const std::string trusting = "proxy_ssl_trusted_certificate " + authority.file() + ";";
  Gateway gateway{backend.upstream(), fmt::format(R"(
      location /lax     {{ proxy_ssl_verify off; proxy_pass https://backend; }}
      location /unknown {{ proxy_ssl_name localhost; proxy_pass https://backend; }}
      location /named   {{ {0} proxy_ssl_name $arg_name; proxy_pass https://backend; }}
      location /dynamic {{ {0} proxy_pass https://$arg_name:{1}; }})",
                                                  trusting, backend.port())};
  EXPECT_EQ(gateway.get("/lax").body, "backend");
  EXPECT_EQ(gateway.get("/named?name=localhost").body, "localhost");
  EXPECT_EQ(gateway.get("/dynamic?name=localhost").body, "localhost");
  for (const char* target : {"/unknown", "/named?name=other", "/named", "/dynamic?name=127.0.0.1"})
    EXPECT_EQ(gateway.get(target).status, 502) << target;
  EXPECT_TRUE(gateway.logs_error("the certificate was refused: hostname mismatch"));
}

TEST_F(Tls, AnUpstreamIsShownACertificateAndCheckedOverTls) {
  const Certificate own = authority.issue("gateway");
  Gateway application{
      file(server(site, fmt::format("ssl_verify_client on; ssl_client_certificate {}; return 200 $ssl_client_s_dn;",
                                    authority.file())))};
  Gateway gateway{fmt::format(R"(upstream backend {{ server 127.0.0.1:{}; health_check uri=/up; }}
                                 proxy_ssl_name localhost; proxy_ssl_trusted_certificate {};
                                 proxy_ssl_certificate {}; proxy_ssl_certificate_key {};)",
                              application.port(), authority.file(), own.file, own.key),
                  "location / { set $group backend; proxy_pass https://$group; }"};
  EXPECT_THAT(application.access_lines(1).at(0), HasSubstr(R"("GET /up HTTP/1.1" 200)"));
  EXPECT_EQ(gateway.get("/").body, "CN=gateway");
}

TEST_F(Tls, EachEventIsForwardedAsItComes) {
  std::atomic<int> seen = 0;
  Backend backend{
      [&](Call& call) {
        call.send("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n");
        for (int event = 0; event < 5; ++event) {
          call.send(chunk(fmt::format("data: {}\n\n", event)));
          call.wait_until([&] { return seen > event; });
        }
        call.send(chunk(""));
      },
      {.tls = site}};
  Gateway gateway{
      file(backend.upstream() + server(site, "location / { proxy_ssl_verify off; proxy_pass https://backend; }"))};
  HttpClient client = connect(gateway);
  client.start({});
  Response response = read_response_head(client);
  read_body(client, response, [&](std::string_view piece) { seen += static_cast<int>(occurrences(piece, "\n\n")); });
  EXPECT_EQ(seen, 5);
}

TEST_F(Tls, ABrowserLoadsAPageAndTalksOverAWebSocket) {
  folder.write("index.html", R"(<script src="app.js"></script>)");
  folder.write("app.js", R"(
      const socket = new WebSocket(`wss://${location.host}/app/socket`);
      socket.onmessage = ({data}) =>
          data === 'hello' ? socket.send('from the browser') : fetch('/app/result', {method: 'POST', body: data});)");
  Backend backend{websocket_echo};
  Gateway gateway{file("include mime.types;" + backend.upstream() +
                       server(site, "root " + folder.path() + "; location /app/ { proxy_pass http://backend; }"))};
  const Browser browser{fmt::format("https://localhost:{}/", gateway.port())};
  ASSERT_TRUE(eventually([&] { return backend.requests().size() == 2; }, 4 * patience));
  EXPECT_EQ(backend.last_request().body, "echo: from the browser");
}

}  // namespace
}  // namespace sluice::test
