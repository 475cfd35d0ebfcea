// Scripts in a client's TLS handshake, and client certificates on cosockets.

#include "support/harness.hpp"

namespace sluice::test {
namespace {

class LuaTls : public Test {
 protected:
  LuaTls() {
    for (const std::string name : {"shop.test", "blog.test", "client"}) {
      const Certificate issued = authority.issue(name);
      options.files.emplace_back(name, read_file(issued.file) + read_file(issued.key));
    }
  }

  WholeFile site(const std::string& scripts) const {
    return {fmt::format(R"lua(http {{ http2 on;
        init_by_lua_block {{
            ssl = require "ngx.ssl"
            function pem(name) local file = io.open("@PREFIX@/" .. name) return file and file:read("*a") end
            authority = ssl.parse_pem_cert(io.open("{}"):read("*a"))
        }}
        server {{ listen 127.0.0.1:@PORT@ ssl; {} {}
            location / {{ content_by_lua_block {{ ngx.print(ngx.ctx.seen, " ", ngx.var.ssl_protocol, " ", ngx.var.ssl_client_verify, " ", ngx.var.ssl_session_reused) }} }} }} }})lua",
                        authority.file(), fallback.directives(), scripts)};
  }

  static HttpClient connect(const Gateway& gateway, const std::string& name, bool with_http2 = false) {
    HttpClient client = gateway.connect();
    client.start_tls(name, nullptr, with_http2);
    if (with_http2) client.use_http2();
    return client;
  }

  Authority authority;
  Certificate fallback = authority.issue("fallback.test");
  GatewayOptions options;
};

TEST_F(LuaTls, ScriptsThatWaitChooseTheCertificateOrRefuse) {
  const Gateway gateway{site(R"lua(
      ssl_client_hello_by_lua_block {
          local hello = require "ngx.ssl.clienthello"
          ngx.sleep(0.01)
          local name = hello.get_client_hello_server_name()
          if name == "banned.test" then return ngx.exit(ngx.ERROR) end
          if name == "blog.test" then hello.set_protocols { "TLSv1.2" } end
          ngx.ctx.seen, ngx.ctx.helper = ngx.get_phase() .. "/" .. hello.get_supported_versions()[1], tostring
      }
      ssl_certificate_by_lua_block {
          ngx.sleep(0.01)
          ngx.ctx.seen = ngx.ctx.seen .. "/" .. ngx.get_phase() .. "/" .. ngx.ctx.helper(#ssl.raw_client_addr())
          if ssl.server_name() == "broken.test" then error("oops") end
          local text = pem(ssl.server_name())
          if not text then return end
          assert(ssl.clear_certs())
          assert(ssl.set_der_cert(ssl.cert_pem_to_der(text)))
          assert(ssl.set_priv_key(ssl.parse_pem_priv_key(text)))
      })lua"),
                        options};
  for (const bool with_http2 : {false, true}) {
    HttpClient shop = connect(gateway, "shop.test", with_http2);
    EXPECT_EQ(shop.tls_name(), "shop.test");
    ASSERT_EQ(gateway.control({"-s", "reload"}).status, 0);
    EXPECT_EQ(shop.get("/").body, "ssl_client_hello/TLSv1.3/ssl_cert/4 TLSv1.3 NONE .");
  }
  EXPECT_THAT(connect(gateway, "blog.test").get("/").body, HasSubstr("TLSv1.2"));
  EXPECT_EQ(connect(gateway, "other.test").tls_name(), "fallback.test");
  EXPECT_THROW(connect(gateway, "banned.test"), ConnectionClosed);
  EXPECT_THROW(connect(gateway, "broken.test"), ConnectionClosed);
}

TEST_F(LuaTls, AScriptThatNeverEndsIsBoundedByTheHeaderTimeout) {
  const Gateway gateway{site("client_header_timeout 200ms; ssl_certificate_by_lua_block { ngx.sleep(600) }"), options};
  EXPECT_THROW(connect(gateway, "shop.test"), ConnectionClosed);
}

TEST_F(LuaTls, ASessionDoesNotResumeUnderAnotherName) {
  const Gateway gateway{
      site(R"(ssl_certificate_by_lua_block { if ssl.server_name() == "private.test" then ngx.exit(ngx.ERROR) end })"),
      options};
  const auto ask = [&](const std::string& name, const std::string& session_option) {
    return run({"openssl", "s_client", "-quiet", "-connect", fmt::format("127.0.0.1:{}", gateway.port()), "-servername",
                name, session_option, gateway.path("session")},
               {.input = "GET / HTTP/1.0\r\n\r\n"})
        .out;
  };
  EXPECT_THAT(ask("shop.test", "-sess_out"), EndsWith("NONE ."));
  EXPECT_THAT(ask("shop.test", "-sess_in"), EndsWith("NONE r"));
  EXPECT_EQ(ask("private.test", "-sess_in"), "");
}

TEST_F(LuaTls, ACosocketPresentsTheCertificateThatAScriptAsksFor) {
  const Gateway gateway{site(R"lua(
      ssl_certificate_by_lua_block { assert(ssl.verify_client(authority, 1)) }
      location /call { content_by_lua_block {
          local socket = ngx.socket.connect("127.0.0.1", @PORT@)
          assert(not socket:setclientcert(ssl.parse_pem_cert(pem("client")), ssl.parse_pem_priv_key(pem("shop.test"))))
          assert(socket:setclientcert(ssl.parse_pem_cert(pem("client")), ssl.parse_pem_priv_key(pem("client"))))
          collectgarbage()
          assert(socket:sslhandshake(false))
          socket:send("GET / HTTP/1.0\r\n\r\n")
          ngx.print((socket:receive("*a"))) } })lua"),
                        options};
  EXPECT_THAT(connect(gateway, "shop.test").get("/call").body, EndsWith("SUCCESS ."));
}

}  // namespace
}  // namespace sluice::test
