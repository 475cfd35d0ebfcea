// Encrypted keys, and OCSP stapling.

#include "support/certificates.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

TEST(TlsKeys, AnEncryptedKeyOpensWithOneOfTheFilesPasswords) {
  Authority authority;
  Certificate certificate = authority.issue("a.test");
  ASSERT_EQ(run({"openssl", "pkey", "-in", certificate.key, "-aes128", "-passout", "pass:right", "-out",
                 certificate.key + "2"})
                .status,
            0);
  certificate.key += "2";
  const int port = free_port();
  const std::string server =
      fmt::format("listen 127.0.0.1:{} ssl; {} location / {{ respond 200; }}", port, certificate.directives());
  const Gateway gateway{
      "", server + "ssl_password_file good;", {.files = {{"good", "wrong\r\nright\r\n"}, {"bad", "hunter2\n"}}}};
  HttpClient client{port};
  client.start_tls("a.test");
  EXPECT_EQ(client.get("/").status, 200);
  const Outcome refused = gateway.reload("", server + "ssl_password_file bad;");
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, Not(HasSubstr("hunter2")));
}

// Answers OCSP requests about one certificate, signed by `signer`.
Script responder(const Authority& authority, const Authority& signer, const Certificate& certificate) {
  return [&](Call& call) {
    const TempDir folder;
    const std::string serial = run({"openssl", "x509", "-noout", "-serial", "-in", certificate.file}).out;
    folder.write("index", fmt::format("V\t491231000000Z\t\t{}\tunknown\t/CN=a.test\n", lines(serial).at(0).substr(7)));
    folder.write("request", call.request.body);
    run({"openssl", "ocsp", "-index", "index", "-CA", authority.file(), "-rsigner", signer.file(), "-rkey",
         replace_all(signer.file(), ".pem", ".key"), "-reqin", "request", "-respout", "response", "-ndays", "1"},
        {.folder = folder.path()});
    call.reply({.body = folder.read("response")});
  };
}

TEST(Stapling, OnlyAResponseThatTheIssuerVouchesForIsStapled) {
  Authority authority;
  const Authority stranger;
  const Certificate certificate = authority.issue("a.test");
  for (const bool is_genuine : {true, false}) {
    const Backend backend{responder(authority, is_genuine ? authority : stranger, certificate)};
    const std::string address = fmt::format("127.0.0.1:{}", free_port());
    const Gateway gateway{
        "",
        fmt::format("listen {} ssl; {} ssl_stapling on; ssl_trusted_certificate {}; ssl_stapling_responder http://{}/;",
                    address, certificate.directives(), authority.file(), backend.address())};
    const auto handshake = [&] { return run({"openssl", "s_client", "-status", "-connect", address}).out; };
    if (is_genuine) {
      EXPECT_TRUE(eventually([&] { return contains(handshake(), "Cert Status: good"); }));
    } else {
      EXPECT_TRUE(gateway.logs_error("does not vouch"));
      EXPECT_THAT(handshake(), HasSubstr("no response sent"));
    }
  }
}

}  // namespace
}  // namespace sluice::test
