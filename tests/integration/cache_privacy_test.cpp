// The cache gives a reply only to those whom it was for.
#include "support/certificates.hpp"
#include "support/harness.hpp"
#include "support/signer.hpp"

namespace sluice::test {
namespace {

const std::string cache_all = "cache key=$host$request_uri ttl=10m;";

// Says who is asking, and answers with the fields that the query lists.
void greet(Call& call) {
  const Request& request = call.request;
  Response response{.body = "for"};
  for (const char* name : {"Cookie", "X-API-Key", "X-User", "Authorization"}) {
    if (request.header(name) != absent) response.body += ' ' + request.header(name);
  }
  if (contains(request.target, "public")) response.headers.emplace_back("Cache-Control", "public");
  if (contains(request.target, "revalidate")) response.headers.emplace_back("Cache-Control", "must-revalidate");
  if (contains(request.target, "private")) response.headers.emplace_back("Cache-Control", "private");
  if (request.target == "/check" && request.header("X-User") == absent) response.status = 401;
  call.reply(response);
}

std::string seen(const Response& response) { return response.header("X-Cache") + ' ' + response.body; }

TEST(CachePrivacy, ACheckIsNeverAnsweredFromThePagesEntry) {
  for (const std::string options : {"", " authorized"}) {
    for (const std::string own : {"", "cache key=$host$request_uri ttl=10m;"}) {
      const Backend backend{greet};
      const Gateway gateway{backend.upstream(), "cache key=$host$request_uri ttl=10m" + options + R"(;
          location /report { auth_request /check; proxy_pass http://backend; }
          location = /check { internal; proxy_pass http://backend; )" +
                                                    own + "}"};
      EXPECT_EQ(gateway.get("/report", {{"X-User", "ann"}}).body, "for ann");
      EXPECT_EQ(gateway.get("/report").status, 401);
      EXPECT_EQ(gateway.request({"DELETE", "/report"}).status, 401);
    }
  }
}

TEST(CachePrivacy, ACheckIsCachedUnderAKeyThatNamesThePerson) {
  const Backend backend{greet};
  const Gateway gateway{backend.upstream(), R"(location / { auth_request /who; respond 200; }
      location = /who { internal; cache key=who:$http_authorization ttl=1m; proxy_pass http://backend; })"};
  for (const char* who : {"Bearer a", "Bearer a", "Bearer b"})
    EXPECT_EQ(gateway.get("/", {{"Authorization", who}}).status, 200);
  EXPECT_THAT(backend.requests(), SizeIs(2));
}

TEST(CachePrivacy, AFileThatTheBackendChoseIsNotGivenToTheNextClient) {
  const Backend backend{[](Call& call) {
    call.reply({.headers = {{"X-Accel-Redirect", "/files/" + call.request.header("X-User")},
                            {"Cache-Control", "private, no-store"}}});
  }};
  const Gateway gateway{backend.upstream(),
                        cache_all + proxy_all + "location /files/ { internal; root .; }",
                        {.files = {{"files/ann", "ann's"}, {"files/bob", "bob's"}}}};
  for (const std::string user : {"ann", "bob", "ann"})
    EXPECT_EQ(seen(gateway.get("/download", {{"X-User", user}})), "MISS " + user + "'s");
}

TEST(CachePrivacy, AnErrorPageAndItsRequestShareNothing) {
  std::atomic<bool> is_down = false;
  const Backend backend{[&](Call& call) { is_down ? call.close() : call.reply({.body = "the page"}); }};
  const Gateway gateway{backend.upstream(),
                        cache_all + R"(error_page 403 502 /sorry.html;
      location / { deny 127.0.0.2; proxy_pass http://backend; }
      location = /sorry.html { root .; })",
                        {.files = {{"sorry.html", "sorry"}}}};
  EXPECT_EQ(gateway.get("/a").body, "the page");
  EXPECT_THAT(gateway.connect({.from = "127.0.0.2"}).get("/a"), FieldsAre(403, _, "sorry", _));
  EXPECT_EQ(seen(gateway.get("/a")), "HIT the page");
  is_down = true;
  EXPECT_THAT(gateway.get("/b"), FieldsAre(502, _, "sorry", _));
  is_down = false;
  EXPECT_THAT(gateway.get("/b"), FieldsAre(200, _, "the page", _));
}

TEST(CachePrivacy, AnySignOfAPersonKeepsTheirReplyApartFromTheGuests) {
  const Backend backend{greet};
  const Gateway gateway{backend.upstream(), cache_all + proxy_all};
  for (const Headers& sign : {Headers{{"Cookie", "id=ann"}}, Headers{{"X-API-Key", "ann"}}}) {
    const std::string path = '/' + sign[0].first;
    const std::string own = "MISS for " + sign[0].second;
    EXPECT_EQ(seen(gateway.get(path, sign)), own);
    EXPECT_EQ(seen(gateway.get(path)), "MISS for");
    EXPECT_EQ(seen(gateway.get(path, sign)), own);
    EXPECT_EQ(seen(gateway.get(path)), "HIT for");
    gateway.get(path + "?revalidate", sign);
    EXPECT_EQ(seen(gateway.get(path + "?revalidate")), "MISS for");
    gateway.get(path + "?public");
    EXPECT_EQ(seen(gateway.get(path + "?public", sign)), "HIT for");
  }
}

TEST(CachePrivacy, AScriptOrACertificateIsSuchASign) {
  Authority authority;
  const Certificate own = authority.issue("ann");
  const Certificate other = authority.issue("bob");
  const int tls_port = free_port();
  const Backend backend{greet};
  const Gateway gateway{
      backend.upstream(),
      fmt::format("listen 127.0.0.1:{} ssl; {} ssl_verify_client optional; ssl_client_certificate {};", tls_port,
                  authority.issue("a.test").directives(), authority.file()) +
          cache_all + R"(
      location /script { access_by_lua_block { ngx.req.set_header("X-User", ngx.var.remote_addr) } proxy_pass http://backend; }
      location /tls { proxy_set_header X-User $ssl_client_s_dn; proxy_pass http://backend; })"};
  for (const std::string from : {"127.0.0.2", "127.0.0.3"})
    EXPECT_EQ(gateway.connect({.from = from}).get("/script").body, "for " + from);
  const auto as = [&](const Certificate* certificate) {
    HttpClient client{tls_port};
    client.start_tls("a.test", certificate);
    return client.get("/tls").body;
  };
  EXPECT_EQ(as(&own), "for CN=ann");
  EXPECT_EQ(as(nullptr), "for");
  EXPECT_EQ(as(&other), "for CN=bob");
}

TEST(CachePrivacy, AnalyticsCookiesAndThoseThatAreListedAreNoSign) {
  const Backend backend{greet};
  const Gateway gateway{backend.upstream(),
                        std::string{"cache key=$uri ttl=1m ignore_cookies=theme,ab_*;"} + proxy_all};
  gateway.get("/");
  EXPECT_EQ(seen(gateway.get("/", {{"Cookie", "_ga=1; _ga_X=2; theme=dark; ab_test=b"}})), "HIT for");
  EXPECT_EQ(gateway.get("/", {{"Cookie", "_ga=1; login=ann"}}).header("X-Cache"), "MISS");
}

TEST(CachePrivacy, AKeyMustNameThePersonAndNotOnlyTheirLanguage) {
  const Backend backend{greet};
  const Gateway gateway{backend.upstream(), R"(
      location /own  { cache key=$uri:$cookie_session ttl=1m; proxy_pass http://backend; }
      location /lang { cache key=$uri:$cookie_lang ttl=1m; proxy_pass http://backend; }
      location /site { cache key=$uri:$http_authorization ttl=1m; proxy_pass http://backend; })"};
  const auto twice = [&](const std::string& path, const Headers& first, const Headers& second) {
    gateway.get(path, first);
    return seen(gateway.get(path, second));
  };
  const Headers ann{{"Cookie", "lang=en; session=ann"}};
  EXPECT_EQ(twice("/own", ann, ann), "HIT for lang=en; session=ann");
  EXPECT_EQ(twice("/lang", ann, {{"Cookie", "lang=en"}}), "MISS for lang=en");
  EXPECT_EQ(seen(gateway.get("/lang", {{"Cookie", "lang=en"}})), "HIT for lang=en");
  EXPECT_EQ(twice("/site", {{"Authorization", "Basic YTpi"}, {"Cookie", "id=ann"}},
                  {{"Authorization", "Basic YTpi"}, {"Cookie", "id=bob"}}),
            "MISS for id=bob Basic YTpi");
}

TEST(CachePrivacy, NginxsWaysOfOptingOutAreHonoured) {
  std::atomic<int> version = 0;
  const Backend backend{[&](Call& call) {
    Response response{.body = std::to_string(++version)};
    if (call.request.header("X-Name") != absent)
      response.headers = {{call.request.header("X-Name"), call.request.header("X-Value")}};
    call.reply(response);
  }};
  const Gateway gateway{backend.upstream(), R"(cache key=$uri ttl=1m;
      proxy_no_cache $arg_secretly $upstream_http_x_no_cache;
      proxy_cache_bypass $arg_fresh;
      location / { proxy_pass http://backend; }
      location /added { add_header Cache-Control private; proxy_pass http://backend; }
      location /ignores { proxy_ignore_headers Cache-Control Set-Cookie; proxy_pass http://backend; })"};
  const auto is_stored = [&](const std::string& target, const std::string& name = "X-None",
                             const std::string& value = "1") {
    const Headers headers{{"X-Name", name}, {"X-Value", value}};
    return gateway.get(target, headers).body == gateway.get(target, headers).body;
  };
  EXPECT_TRUE(is_stored("/a?secretly=0"));
  EXPECT_FALSE(is_stored("/b?secretly=1"));
  EXPECT_FALSE(is_stored("/c", "X-No-Cache"));
  EXPECT_FALSE(is_stored("/d", "X-Accel-Expires", "0"));
  EXPECT_FALSE(is_stored("/e", "X-Accel-Buffering", "no"));
  EXPECT_FALSE(is_stored("/added"));
  EXPECT_TRUE(is_stored("/ignores/1", "Cache-Control", "no-cache"));
  EXPECT_EQ(gateway.get("/ignores/2", {{"X-Name", "Set-Cookie"}, {"X-Value", "a=b"}}).header("Set-Cookie"), "a=b");
  const Response stored = gateway.get("/ignores/2");
  EXPECT_EQ(stored.header("X-Cache"), "HIT");
  EXPECT_EQ(stored.header("Set-Cookie"), absent);

  const Response fresh = gateway.get("/a?fresh=1");
  EXPECT_EQ(seen(fresh), "BYPASS " + std::to_string(version));
  EXPECT_EQ(seen(gateway.get("/a")), "HIT " + fresh.body);
}

TEST(CachePrivacy, TheSchemeAndTheHostKeepRepliesApart) {
  Authority authority;
  const int tls_port = free_port();
  const Backend backend{[](Call& call) {
    const bool is_secure = call.request.header("X-Forwarded-Proto") == "https";
    call.reply({is_secure ? 200 : 301, {{"Location", "https://a.test/"}}, call.request.header("Host")});
  }};
  const Gateway gateway{
      backend.upstream(),
      fmt::format("listen 127.0.0.1:{} ssl; {}", tls_port, authority.issue("a.test").directives()) + R"(
      cache key=$request_uri ttl=1m;
      location / { proxy_set_header X-Forwarded-Proto $scheme; proxy_set_header Host $host; proxy_pass http://backend; }
      location /behind { proxy_pass http://backend; })"};
  EXPECT_EQ(gateway.get("/").status, 301);
  HttpClient secure{tls_port};
  secure.start_tls("a.test");
  EXPECT_EQ(secure.get("/").status, 200);
  EXPECT_EQ(gateway.get("/", {{"Host", "b.test"}}).body, "b.test");
  EXPECT_EQ(gateway.get("/behind", {{"X-Forwarded-Proto", "http"}}).status, 301);
  EXPECT_EQ(gateway.get("/behind", {{"X-Forwarded-Proto", "https"}}).status, 200);
}

TEST(CachePrivacy, AVariantIsNamedByWhatTheOriginWasSent) {
  const Backend backend{[](Call& call) {
    call.reply({200, {{"Vary", "Accept-Language"}}, call.request.header("Accept-Language")});
  }};
  const Gateway gateway{backend.upstream(),
                        std::string{"cache key=$uri ttl=1m;"} + proxy_all +
                            "location /set { proxy_set_header Accept-Language $arg_l; proxy_pass http://backend; }"};
  EXPECT_EQ(gateway.get("/", {{"Accept-Language", "fr"}, {"Connection", "Accept-Language"}}).body, absent);
  EXPECT_EQ(gateway.get("/", {{"Accept-Language", "fr"}}).body, "fr");
  EXPECT_EQ(seen(gateway.get("/set?l=de")), "MISS de");
  EXPECT_EQ(seen(gateway.get("/set?l=sv")), "MISS sv");
  EXPECT_EQ(seen(gateway.get("/set?l=de")), "HIT de");
}

TEST(CachePrivacy, AReplyThatEndedWithItsTlsConnectionUnannouncedIsNotStored) {
  Authority authority;
  const Backend backend{sends_and_closes("HTTP/1.1 200 OK\r\n\r\nhalf of a pa"), {.tls = authority.issue("a.test")}};
  const Gateway gateway{backend.upstream(),
                        cache_all + "location / { proxy_ssl_verify off; proxy_pass https://backend; }"};
  for (int i = 0; i < 2; ++i) EXPECT_EQ(seen(gateway.get("/")), "MISS half of a pa");
}

TEST(CachePrivacy, ACachedErrorKeepsItsFieldsWhenItLeadsToACachedPage) {
  const std::string value = repeat("0123456789", 50);
  const Gateway gateway{"",
                        R"(cache key=$uri ttl=1m negative_ttl=1m local_ttl=0; error_page 404 /sorry;
      location /gone { content_by_lua_block { ngx.header["X-Own"] = (")" +
                            value + R"("); ngx.exit(404) } }
      location /sorry { respond 200 ")" +
                            repeat("sorry ", 90) + R"("; })",
                        // The C library then overwrites what is freed.
                        {.process = {.env = {"MALLOC_PERTURB_=33", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0"}}}};
  for (int i = 0; i < 4; ++i) {
    const Response response = gateway.get("/gone");
    EXPECT_EQ(response.header("X-Own"), value);
    EXPECT_THAT(response.body, StartsWith("sorry"));
  }
}

TEST(CachePrivacy, RedisHoldsOnlyADigestOfASecretInAKey) {
  const RedisServer redis;
  const Backend backend{greet};
  const std::string zones = R"conf(
      map $http_authorization $bearer { "~^Bearer (?<rest>.*)" $rest; }
      rate_limit_zone by_header key=$http_x_api_key rate=9/m;
      rate_limit_zone by_map key=$bearer rate=9/m;
      rate_limit_zone by_target key=$request_uri rate=9/m;)conf";
  const Gateway gateway{redis.block() + backend.upstream() + zones, observed + R"(
      location /a { rate_limit by_header by_map; cache key=a:$http_authorization ttl=1m; proxy_pass http://backend; }
      location /b { rate_limit by_header by_target; cache key=$request_uri ttl=1m authorized; proxy_pass http://backend; })"};
  const Headers secrets{{"Authorization", "Bearer hunter2"}, {"X-API-Key", "hunter3"}};
  const auto status_of = [&](const std::string& target) { return gateway.get(target, secrets).header("X-Cache"); };
  const std::string with_token = "/b?access_token=hunter4";
  for (const std::string& target : {std::string{"/a"}, with_token}) {
    EXPECT_EQ(status_of(target), "MISS");
    EXPECT_EQ(status_of(target), "HIT");
  }
  EXPECT_THAT(redis.keys(), AllOf(Each(Not(HasSubstr("hunter"))), Contains(HasSubstr(sha256_hex("hunter3")))));
  EXPECT_EQ(gateway.admin("GET", "limits/by_header?key=hunter3").json("/data/used"), "4");
  EXPECT_EQ(gateway.admin("DELETE", "cache?prefix=/b").json("/data/purged"), "1");
  EXPECT_EQ(status_of("/a"), "HIT");
  EXPECT_EQ(status_of(with_token), "MISS");
  EXPECT_EQ(gateway.admin("DELETE", "cache?key=a:Bearer+hunter2").json("/data/purged"), "1");
  EXPECT_EQ(status_of("/a"), "MISS");
}

TEST(CachePrivacy, NamesThatOnlyLookImpersonalOrPersonalAreNotTrusted) {
  const Backend backend{greet};
  const Gateway gateway{backend.upstream(), cache_all + proxy_all + R"(
      location /sorted { cache key=$uri:$arg_key:$arg_page_token ttl=1m; auth_request /ask; proxy_pass http://backend; }
      location = /ask { return 200; })"};
  gateway.get("/");
  for (const Headers& sign : {Headers{{"Cookie", "_gateway_session=ann"}}, Headers{{"Cookie", "mp_session=ann"}},
                              Headers{{"X-Forwarded-User", "ann"}}, Headers{{"X-Forwarded-Client-Cert", "ann"}},
                              Headers{{"Sec-Token", "ann"}}}) {
    EXPECT_EQ(gateway.get("/", sign).header("X-Cache"), "MISS") << sign[0].first;
  }
  for (int i = 0; i < 2; ++i) EXPECT_EQ(gateway.get("/sorted?key=name&page_token=2").header("X-Cache"), "MISS");
}

TEST(CachePrivacy, ServersAndRewrittenQueriesKeepRepliesApart) {
  const int staff_port = free_port();
  const Backend backend;
  const Gateway gateway{
      backend.upstream() + cache_all +
          fmt::format("server {{ listen 127.0.0.1:{}; location / {{ respond 200 staff; }} }}", staff_port),
      "location / { respond 200 public; } location /page { rewrite ^ /page?lang=$http_x_lang break; proxy_pass "
      "http://backend; }"};
  const Headers host{{"Host", "a.test"}};
  EXPECT_EQ(HttpClient{staff_port}.get("/", host).body, "staff");
  EXPECT_EQ(gateway.get("/", host).body, "public");
  EXPECT_EQ(gateway.get("/", {{"Host", "a.test:81"}}).header("X-Cache"), "MISS");
  EXPECT_EQ(gateway.get("/", {{"Host", "a.test"}, {"Forwarded", "for=x;proto=https"}}).header("X-Cache"), "MISS");
  for (const std::string language : {"fr", "en"})
    EXPECT_EQ(gateway.get("/page", {{"X-Lang", language}}).body, "/page?lang=" + language);
}

TEST(CachePrivacy, AHeaderFilterCanMarkAReplyPrivate) {
  const Backend backend;
  const Gateway gateway{
      backend.upstream(),
      cache_all + proxy_all +
          R"(header_filter_by_lua_block { if ngx.var.uri == "/own" then ngx.header["Cache-Control"] = "private" end })"};
  for (int i = 0; i < 2; ++i) EXPECT_EQ(seen(gateway.get("/own")), "MISS /own");
  EXPECT_EQ(seen(gateway.get("/shared")), "MISS /shared");
  EXPECT_EQ(seen(gateway.get("/shared")), "HIT /shared");
}

TEST(CachePrivacy, AnInvalidationReachesAKeyThatHoldsTheParameterAsItWasSent) {
  const Gateway gateway{"",
                        "location /item { " + cache_all +
                            " respond 200; } location /edit { cache_invalidate $host/item?id=$arg_id; respond 200; }"};
  gateway.get("/item?id=a%40b.c");
  gateway.post("/edit?id=a%40b.c", "");
  EXPECT_EQ(gateway.get("/item?id=a%40b.c").header("X-Cache"), "MISS");
}

}  // namespace
}  // namespace sluice::test
