// Links with rules, variants, fallbacks, passwords, domains and aliases, their webhook, and their import.

#include "support/any_redis.hpp"
#include "support/harness.hpp"
#include "support/json.hpp"
#include "support/links.hpp"

namespace sluice::test {
namespace {

const std::string iphone = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148";

class LinkRouting : public AnyRedis {
 protected:
  std::string target_of(const std::string& code, const Headers& headers = {}) {
    return visit(other, code, headers).header("Location");
  }
  Response import(const std::string& file, const std::string& query = "") {
    return gateway.admin("POST", "link-import" + query, file);
  }
  std::string total() { return gateway.admin("GET", "links").json("/data/total"); }
  std::string countries() {
    write_country_database(folder.path("countries"));
    return "geoip_database " + folder.path("countries") + ';';
  }

  TempDir folder;
  const std::string http =
      block() + countries() + R"(access_log off; set_real_ip_from 127.0.0.1; shortlink_base_url https://s.test;
      shortlink_domains go.test b.test; shortlink_schemes mailto; shortlink_keep_expired 1s;)";
  Gateway gateway{http, link_routes};
  Gateway other{http, link_routes};
};
SLUICE_ON_ANY_REDIS(LinkRouting);

TEST_P(LinkRouting, TheFirstRuleThatFitsWinsAndEachTargetIsCounted) {
  shorten(gateway, R"({"url":"http://rest.test","custom_code":"abc","status":301,"rules":[
      {"device":"ios","country":["se"],"url":"http://both.test"}, {"device":"mobile","url":"http://phone.test"},
      {"language":"pt, de-CH","url":"http://language.test"}, {"query":"from=a b","url":"http://query.test"}]})");
  EXPECT_EQ(target_of("abc", {{"User-Agent", iphone}, {"X-Real-IP", "192.0.2.1"}}), "http://both.test");
  EXPECT_EQ(target_of("abc", {{"User-Agent", iphone}, {"Accept-Language", "pt"}}), "http://phone.test");
  EXPECT_EQ(target_of("abc", {{"Accept-Language", "pt-BR,en;q=0.5"}}), "http://language.test");
  EXPECT_EQ(target_of("abc", {{"Accept-Language", "de,pt;q=0.5"}}), "http://rest.test");
  EXPECT_EQ(target_of("abc?x&from=a+b"), "http://query.test?x&from=a+b");
  EXPECT_EQ(visit(other, "abc?from=a").header("Cache-Control"), "private, no-store");
  ASSERT_TRUE(counts(gateway, "abc", 6));
  EXPECT_EQ(statistic(gateway, "abc", "targets/4"), R"({"clicks":2,"url":"http://rest.test"})");
  EXPECT_EQ(statistic(gateway, "abc", "referrers"), "{}");
  EXPECT_NE(shorten(gateway, "url=http://rest.test&status=301&reuse=1"), "abc");
  for (const char* rule : {R"({"url":"a.test"})", R"({"device":"toaster","url":"a.test"})",
                           R"({"device":"ios","url":"javascript:x"})", R"({"contry":"SE","url":"a.test"})"})
    EXPECT_THAT(create(gateway, fmt::format(R"({{"url":"a.test","rules":[{}]}})", rule)).json("/msg"),
                StartsWith("rules, entry 1: "));
}

TEST_P(LinkRouting, VariantsShareVisitsByWeight) {
  shorten(
      gateway,
      R"({"url":"a.test","custom_code":"abc","variants":[{"url":"a.test","weight":3},{"url":"b.test"},{"url":"c.test","weight":0}]})");
  std::map<std::string, int> seen;
  for (int i = 0; i < 400; ++i) ++seen[target_of("abc")];
  EXPECT_THAT(seen, ElementsAre(Pair("https://a.test", Gt(240)), Pair("https://b.test", Gt(40))));
  ASSERT_TRUE(counts(gateway, "abc", 400));
  EXPECT_EQ(statistic(gateway, "abc", "targets/1/clicks"), std::to_string(seen["https://b.test"]));
}

TEST_P(LinkRouting, AFallbackOutlastsTheLink) {
  shorten(gateway, "url=a.test&custom_code=once&max_visits=1&fallback_url=over.test");
  EXPECT_EQ(target_of("once"), "https://a.test");
  EXPECT_EQ(target_of("once"), "https://over.test");
  import("code,url,expires,fallbackUrl\nkept,a.test,2020-01-01,over.test\ngone,a.test,2020-01-01,\n");
  ASSERT_TRUE(eventually([&] { return visit(other, "gone").status == 404; }));
  EXPECT_TRUE(throughout(700ms, [&] { return target_of("kept") == "https://over.test"; }));
}

TEST_P(LinkRouting, APasswordGuardsTheTargetEverywhere) {
  shorten(gateway, "url=http://secret.test&custom_code=abc&password=hunter2&max_visits=2&status=307");
  EXPECT_EQ(other.get("/abc").json("/error"), "password_required");
  EXPECT_THAT(visit(other, "abc").body + other.get("/api/open?code=abc").body,
              AllOf(HasSubstr("<form"), Not(HasSubstr("secret.test"))));
  EXPECT_THAT(gateway.admin("GET", "links/abc").body,
              AllOf(HasSubstr(R"("has_password":true)"), Not(HasSubstr("pbkdf2"))));
  const Headers guesser{{"X-Real-IP", "192.0.2.7"}};
  for (int i = 0; i < 10; ++i)
    EXPECT_EQ((i % 2 == 0 ? gateway : other).post("/abc", "password=no", guesser).status, 403);
  EXPECT_EQ(other.post("/abc", "password=hunter2", guesser).status, 429);
  const Response opened = other.post("/abc", "password=hunter2");
  EXPECT_EQ(std::to_string(opened.status) + opened.header("Location"), "303http://secret.test");

  const std::string exported = gateway.admin("GET", "link-export").body;
  gateway.admin("DELETE", "links/abc");
  ASSERT_EQ(import(exported).json("/data/created"), "1");
  EXPECT_EQ(visit(gateway, "abc").status, 403);
  EXPECT_EQ(gateway.post("/abc", "password=hunter2").status, 303);
  EXPECT_EQ(gateway.post("/abc", "password=hunter2").status, 410);
  EXPECT_EQ(gateway.admin("PATCH", "links/abc", R"({"password":null})").json("/data/has_password"), "false");
}

TEST_P(LinkRouting, EachDomainHasItsOwnCodesAndKeepsThemOnImport) {
  const Response result = import(
      "domain,shortCode,longUrl\n,abc,http://default.test\nGo.test,abc,http://go.test/x\nold.test,old,http://"
      "old.test\n");
  EXPECT_EQ(result.json("/data/created") + result.json("/data/ignored_domains"), R"(3["old.test"])");
  import("Short link,Destination URL\nhttps://b.test/own,http://own.test\n");
  EXPECT_EQ(target_of("abc"), "http://default.test");
  EXPECT_EQ(target_of("abc", {{"Host", "GO.test:8080"}}), "http://go.test/x");
  EXPECT_EQ(target_of("abc", {{"Host", "b.test"}}), "http://default.test");
  EXPECT_EQ(target_of("own", {{"Host", "b.test"}}), "http://own.test");
  EXPECT_EQ(visit(other, "own", {{"Host", "go.test"}}).status, 404);
  EXPECT_EQ(other.get("/api/stats?code=abc", {{"Host", "go.test"}}).json("/data/short_url"), "https://go.test/abc");
  EXPECT_TRUE(counts(gateway, "abc@go.test", 1));

  const auto made_on = [this](const char* host) {
    return gateway.post("/api/create", "url=a.test&reuse=1", {{"Host", host}}).json("/data/short_url");
  };
  const std::string made = made_on("go.test");
  EXPECT_THAT(made, StartsWith("https://go.test/"));
  EXPECT_THAT(made_on("other.test"), StartsWith("https://s.test/"));
  EXPECT_EQ(made_on("go.test"), made);
  EXPECT_EQ(gateway.post("/api/create", "url=a.test&custom_code=abc", {{"Host", "b.test"}}).json("/error"),
            "code_taken");
  EXPECT_EQ(create(gateway, "url=a.test&domain=evil.test").json("/error"), "unknown_domain");
  EXPECT_EQ(import(gateway.admin("GET", "link-export").body).json("/data/unchanged"), "6");
}

TEST_P(LinkRouting, OnlyAllowedSchemesAreTargets) {
  EXPECT_EQ(target_of(shorten(gateway, "url=MAILTO:a@b.test?subject=a+b") + "?bcc=c@d.test"),
            "mailto:a@b.test?subject=a%20b");
  for (const char* url : {"tel:123", "javascript:alert(1)", "a@b.test", "word", "mailto:"})
    EXPECT_EQ(create(gateway, std::string{"url="} + url).json("/error"), "invalid_url") << url;
  EXPECT_THAT(gateway.reload("shortlink_schemes JavaScript;", link_routes).err, HasSubstr("an app's scheme"));
}

TEST_P(LinkRouting, ARenamedLinkKeepsItsOldCodeItsCountsAndItsCap) {
  shorten(gateway, "url=a.test&custom_code=old&max_visits=3");
  shorten(gateway, "url=b.test&custom_code=taken");
  visit(other, "old");
  EXPECT_EQ(gateway.admin("PATCH", "links/old", "custom_code=taken").json("/error"), "code_taken");
  const Response renamed = gateway.admin("PATCH", "links/old", "custom_code=000012");
  EXPECT_EQ(renamed.json("/data/short_url") + renamed.json("/data/aliases"), R"(https://s.test/000012["old"])");
  EXPECT_EQ(target_of("000012"), "https://a.test");
  gateway.admin("PATCH", "links/000012", "url=c.test");
  EXPECT_TRUE(eventually([&] { return other.get("/api/stats?code=old").json("/data/short_code") == "000012"; }));
  EXPECT_EQ(visit(gateway, "old").header("Location"), "https://c.test");
  EXPECT_EQ(visit(gateway, "000012").status, 410);
  EXPECT_EQ(total(), "2");

  const std::string exported = gateway.admin("GET", "link-export").body;
  EXPECT_THAT(exported, HasSubstr(",'000012,"));
  gateway.admin("DELETE", "links/old");
  EXPECT_EQ(visit(gateway, "000012").status, 404);
  ASSERT_EQ(import(exported).json("/data/failed"), "0");
  EXPECT_EQ(statistic(gateway, "old", "short_code"), "000012");
}

TEST_P(LinkRouting, AnEditOrADeletionOfAnotherVersionIsRefused) {
  shorten(gateway, "url=a.test&custom_code=abc");
  const Headers seen{{"Authorization", "Bearer " + lines(read_file(gateway.path("data/admin-token"))).at(0)},
                     {"If-Match", gateway.admin("GET", "links/abc").header("ETag")}};
  EXPECT_EQ(gateway.request({"PATCH", "/admin/api/links/abc", seen, "title=first"}).status, 200);
  EXPECT_TRUE(is_error(gateway.request({"PATCH", "/admin/api/links/abc", seen, "title=second&custom_code=new"}), 412));
  EXPECT_TRUE(is_error(gateway.request({"DELETE", "/admin/api/links/abc", seen}), 412));
  EXPECT_EQ(statistic(gateway, "abc", "title"), "first");
  EXPECT_EQ(visit(gateway, "new").status, 404);
  for (int round = 0; round < 5; ++round) {
    const Headers version{seen[0], {"If-Match", gateway.admin("GET", "links/abc").header("ETag")}};
    std::array clients{gateway.connect(), gateway.connect()};
    for (std::size_t i = 0; i < 2; ++i)
      clients[i].start({"PATCH", "/admin/api/links/abc", version, fmt::format("custom_code=new{}{}", round, i)});
    const std::array statuses{clients[0].read_response().status, clients[1].read_response().status};
    ASSERT_THAT(statuses, UnorderedElementsAre(200, 412));
    EXPECT_EQ(visit(gateway, fmt::format("new{}{}", round, statuses[0] == 412 ? 0 : 1)).status, 404);
  }
  EXPECT_EQ(import("code,url,password\nabc,a.test,hunter2\n").json("/data/rows/0/error"), "less_guarded");
}

TEST_P(LinkRouting, ManyAreTaggedOrDeletedAtOnce) {
  import("code,url,tags\none,a.test,x|y\ntwo,a.test,\n");
  const Response tagged =
      gateway.admin("POST", "link-bulk", R"({"ids":["one","two","none"],"add_tags":["y","z"],"remove_tags":"x"})");
  EXPECT_EQ(tagged.json("/data/changed") + tagged.json("/data/failed/0/error"), R"(["one","two"]link_not_found)");
  EXPECT_EQ(statistic(gateway, "one", "tags"), R"(["y","z"])");
  EXPECT_TRUE(is_error(gateway.admin("POST", "link-bulk", R"({"ids":["one"]})"), 400));
  gateway.admin("POST", "link-bulk", R"({"ids":["one","two"],"delete":true})");
  EXPECT_EQ(total(), "0");
}

TEST_P(LinkRouting, RowsWithoutCodesAreImportedOnceAndUnclearColumnsNotAtAll) {
  const std::string file =
      "URL,Title,Source,Medium,Clicks,Expires\na.test,A,facebook,social,7,NULL\na.test,B,twitter,social,\\N,\n";
  EXPECT_EQ(import(file).json("/data/created"), "2");
  for (const char* query : {"?dry_run", ""}) EXPECT_EQ(import(file, query).json("/data/unchanged"), "2");
  EXPECT_EQ(total() + std::to_string(visit(gateway, "facebook").status), "2404");
  for (const char* unclear : {"Target,Printed as\nhttp://a.test,flyer\n", "http://a.test;flyer\n"}) {
    EXPECT_EQ(import(unclear).json("/error"), "unclear_columns");
    EXPECT_EQ(import(unclear, "?dry_run").json("/data/columns/1/sample"), "flyer");
    EXPECT_EQ(import(unclear, "?columns=url,code").json("/data/rows/0/short_code"), "flyer");
  }
  EXPECT_EQ(import("Long URL,Custom code,Most visits,Redirect\na.test,typed,5,\"301, permanent\"\n")
                .json("/data/ignored_columns"),
            "[]");
  EXPECT_EQ(statistic(gateway, "typed", "status") + statistic(gateway, "typed", "max_visits"), "3015");
}

TEST(LinkWebhook, GetsSignedBatchesAgainAfterAFailureWithAddressesMasked) {
  std::atomic<int> calls = 0;
  const Backend receiver{[&calls](Call& call) { call.reply({.status = calls++ == 0 ? 500 : 200}); }};
  Gateway gateway{fmt::format("set_real_ip_from 127.0.0.1; shortlink_addresses mask; shortlink_webhook http://{}/in "
                              "secret=0123456789abcdef;",
                              receiver.address()),
                  link_routes + R"(location ~ ^/anon/(\w+) { shortlink_addresses drop; shortlink_redirect $1; })"};
  shorten(gateway, "url=a.test&custom_code=abc");
  visit(gateway, "abc", {{"X-Real-IP", "192.0.2.77"}});
  visit(gateway, "abc", as_bot);
  visit(gateway, "anon/abc");
  ASSERT_TRUE(receiver.receives(3));
  const std::vector<Request> got = receiver.requests();
  EXPECT_EQ(got[0].body, got[1].body);
  EXPECT_EQ(json_at(got[1].body, "/type") + json_at(got[1].body, "/data/0/long_url"), "links.createdhttps://a.test");
  EXPECT_EQ(json_at(got[2].body, "/type") + json_at(got[2].body, "/data/0/ip") + json_at(got[2].body, "/data/1/ip"),
            "links.clicked192.0.2.0");
  EXPECT_EQ(statistic(gateway, "abc", "recent_logs/0/ip") + statistic(gateway, "abc", "recent_logs/1/ip"), "192.0.2.0");
  const std::string signed_text =
      got[2].header("Webhook-Id") + '.' + got[2].header("Webhook-Timestamp") + '.' + got[2].body;
  EXPECT_EQ("v1," + run({"sh", "-c", "openssl dgst -sha256 -hmac 0123456789abcdef -binary | base64 -w0"},
                        {.input = signed_text})
                        .out,
            got[2].header("Webhook-Signature"));
  visit(gateway, "abc");
  ASSERT_EQ(gateway.stop(), 0);
  EXPECT_EQ(receiver.requests().size(), 4U);
}

}  // namespace
}  // namespace sluice::test
