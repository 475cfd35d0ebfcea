// Sluice and nginx must give the same answers: branches of a location, and who may enter it.

#include "support/harness.hpp"
#include "support/parity.hpp"

namespace sluice::test {
namespace {

// The password of each is "secret".
constexpr auto users = "# staff\r\nann:{PLAIN}secret\r\nbob:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ=:a comment\n";
const Headers as_ann{{"Authorization", "Basic YW5uOnNlY3JldA=="}};
const Headers as_bob{{"Authorization", "Basic Ym9iOnNlY3JldA=="}};
const Headers as_a_guesser{{"Authorization", "Basic YW5uOmd1ZXNz"}};

std::string with_users(const TempDir& folder, const std::string& config) {
  folder.write("users", users);
  run({"chmod", "-R", "a+rX", folder.path()});
  return replace_all(config, "@USERS@", folder.path("users"));
}

TEST(NginxParity, SettingsInsideIf) {
  expect_same_answers(R"(server {
      listen 127.0.0.1:@PORT@;
      location /header {
        add_header X-A outer;
        if ($arg_a) { add_header X-A first; }
        if ($arg_b) { add_header X-A second; expires epoch; }
        proxy_pass http://backend;
      }
      location /pass { if ($arg_a) { proxy_pass http://@BACKEND@; } proxy_pass http://backend; }
      location /cors {
        if ($request_method = OPTIONS) { add_header Access-Control-Allow-Origin *; return 204; }
        proxy_pass http://backend;
      }
      location /guarded { deny all; if ($arg_a) { proxy_pass http://backend; } }
    })",
                      {{200, "/header"},
                       {200, "/header?a=1"},
                       {200, "/header?a=1&b=1"},
                       {200, "/pass"},
                       {200, "/pass?a=1"},
                       {204, "/cors", {}, "OPTIONS"},
                       {200, "/cors"},
                       {403, "/guarded?a=1"}});
}

TEST(NginxParity, PasswordsSatisfyAndLimitExcept) {
  const TempDir folder;
  expect_same_answers(with_users(folder, R"(server {
      listen 127.0.0.1:@PORT@;
      auth_basic_user_file @USERS@;
      proxy_set_header X-User $remote_user;
      set_real_ip_from 127.0.0.1;
      location /basic { auth_basic Staff; proxy_pass http://backend; location /basic/open { auth_basic off; proxy_pass http://backend; } }
      location /any   { satisfy any; allow 10.0.0.0/8; deny all; auth_basic Staff; proxy_pass http://backend; }
      location /all   { allow 10.0.0.0/8; deny all; auth_basic Staff; proxy_pass http://backend; }
      location /some  { satisfy any; deny 10.0.0.0/8; auth_basic Staff; proxy_pass http://backend; }
      location /read  { limit_except GET { deny all; } proxy_pass http://backend; }
      location /edit  { limit_except GET { auth_basic Staff; } proxy_pass http://backend; }
    })"),
                      {{401, "/basic"},
                       {200, "/basic", as_ann},
                       {200, "/basic", as_bob},
                       {401, "/basic", as_a_guesser},
                       {200, "/basic/open"},
                       {401, "/any"},
                       {200, "/any", as_ann},
                       {200, "/any", {{"X-Real-IP", "10.0.0.1"}}},
                       {403, "/all", as_ann},
                       {401, "/all", {{"X-Real-IP", "10.0.0.1"}}},
                       {401, "/some"},
                       {200, "/read"},
                       {200, "/read", {}, "HEAD"},
                       {403, "/read", {}, "DELETE"},
                       {200, "/edit"},
                       {401, "/edit", {}, "PUT", "x"},
                       {200, "/edit", as_ann, "PUT", "x"}});
}

TEST(BasicAuth, TakesWhatHtpasswdWritesAndSeesAnEditAtOnce) {
  const Gateway gateway{
      "",
      "location / { auth_basic Staff; auth_basic_user_file @PREFIX@/users; respond 200 $remote_user; }",
      {.files = {{"users", ""}}}};
  for (const char* kind : {"-m", "-B", "-s", "-d", "-2", "-5"}) {
    ASSERT_EQ(run({"htpasswd", "-b", kind, gateway.path("users"), "ann", "secret"}).status, 0);
    EXPECT_EQ(gateway.get("/", as_ann).body, "ann") << kind;
    EXPECT_TRUE(is_error(gateway.get("/", as_a_guesser), 401)) << kind;
  }
  ASSERT_EQ(run({"htpasswd", "-D", gateway.path("users"), "ann"}).status, 0);
  EXPECT_TRUE(is_error(gateway.get("/", as_ann), 401));
  EXPECT_THAT(gateway.error_log(), Not(HasSubstr("guess")));
}

TEST(Satisfy, OnlyAScriptThatBelongsWithItCanLetAClientIn) {
  const Gateway gateway{"", R"(access_by_lua_block { if ngx.var.arg_ban then ngx.exit(403) end }
      location /staff  { satisfy any; deny all; respond 200; }
      location /office { satisfy any; allow 127.0.0.1; deny all; respond 200; }
      location /login  { satisfy any; deny all; access_by_lua_block { return } respond 200; })"};
  EXPECT_EQ(gateway.get("/staff").status, 403);
  EXPECT_EQ(gateway.get("/office").status, 200);
  EXPECT_EQ(gateway.get("/office?ban=1").status, 403);
  EXPECT_EQ(gateway.get("/login").status, 200);
}

TEST(NginxParity, GeoAndReferers) {
  const auto from = [](const char* referer) { return Headers{{"Referer", referer}}; };
  expect_same_answers(R"(
    geo $arg_ip $net { default none; 10.0.0.0/8 wide; 10.1.0.0/16 narrow; 10.2.0.0/16 x; delete 10.2.0.0/16; 2001:db8::/32 six; }
    geo $arg_ip $range { ranges; default none; 10.0.0.0-10.0.0.9 low; 10.0.0.5-10.0.0.6 inner; }
    geo $peer { default none; proxy 127.0.0.1; 192.0.2.0/24 far; }
    server {
      listen 127.0.0.1:@PORT@;
      server_name own.test;
      location /geo { return 200 "$net $range $peer"; }
      location /img {
        valid_referers none blocked server_names *.friend.test shop.test/cart ~\.search\.;
        if ($invalid_referer) { return 403; }
        return 200;
      }
    })",
                      {{200, "/geo?ip=10.1.2.3"},
                       {200, "/geo?ip=10.2.0.1"},
                       {200, "/geo?ip=10.0.0.5"},
                       {200, "/geo?ip=10.0.0.7"},
                       {200, "/geo?ip=2001:db8::1"},
                       {200, "/geo?ip=nonsense"},
                       {200, "/geo", {{"X-Forwarded-For", "192.0.2.7"}}},
                       {200, "/img"},
                       {200, "/img", from("hidden")},
                       {200, "/img", from("https://OWN.test:8443/a")},
                       {200, "/img", from("http://a.friend.test/")},
                       {403, "/img", from("http://friend.test.other.test/")},
                       {200, "/img", from("http://shop.test/cart/1")},
                       {403, "/img", from("http://shop.test/other")},
                       {200, "/img", from("http://www.search.test/")}});
}

TEST(NginxParity, SecureLinks) {
  const auto digest = [](const std::string& text, const std::string& encoder) {
    return run({"sh", "-c", "openssl md5 -binary | basenc " + encoder + " | tr -d '=\\n'"}, {.input = text}).out;
  };
  const auto link = [&](const std::string& path, const std::string& expiry) {
    return fmt::format("?md5={}&e={}", digest(expiry + path + " key", "--base64url"), expiry);
  };
  expect_same_answers(R"(server {
      listen 127.0.0.1:@PORT@;
      location /s/ {
        secure_link $arg_md5,$arg_e;
        secure_link_md5 "$secure_link_expires$uri key";
        if ($secure_link = "") { return 403; }
        if ($secure_link = "0") { return 410; }
        return 200;
      }
      location /p/ { secure_link_secret key; if ($secure_link = "") { return 403; } return 200 $secure_link; }
    })",
                      {{200, "/s/a" + link("/s/a", "4000000000")},
                       {403, "/s/b" + link("/s/a", "4000000000")},
                       {410, "/s/a" + link("/s/a", "1000")},
                       {403, "/s/a"},
                       {200, "/p/" + lowercase(digest("filekey", "--base16")) + "/file"},
                       {403, "/p/00/file"}});
}

TEST(NginxParity, RecursiveErrorPages) {
  expect_same_answers(R"(server {
      listen 127.0.0.1:@PORT@;
      location /once  { error_page 404 = /second; return 404; }
      location /twice { recursive_error_pages on; error_page 404 = /second; return 404; }
      location /second { error_page 410 = /third; return 410; }
      location /third  { return 200 third; }
    })",
                      {{410, "/once"}, {200, "/twice"}});
}

}  // namespace
}  // namespace sluice::test
