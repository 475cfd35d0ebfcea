// The console as a whole, in Chromium: signing in, the fleet, limits, consumers, rooms, the cache and tokens.

#include "support/console.hpp"

#include "support/certificates.hpp"
#include "support/redis_cluster.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

using Console = ConsoleTest;

TEST_F(Console, SignsInOnlyWithATokenAndLoadsNothingFromElsewhere) {
  EXPECT_THAT(gateway.get("/admin/").header("Content-Security-Policy"),
              AllOf(HasSubstr("default-src 'none'"), Not(HasSubstr("unsafe"))));
  browser.emplace(url("/admin"));
  browser->fill("Admin token", std::string{"wrong"} + Browser::enter);
  EXPECT_TRUE(shows("That is not an admin token"));
  browser->fill("Admin token", main_token() + Browser::enter);
  EXPECT_TRUE(shows(backend.address()));
  EXPECT_EQ(
      browser->evaluate(
          "return performance.getEntriesByType('resource').filter(({name}) => !name.startsWith(location.origin))"),
      "[]");
  browser->evaluate("location.reload()");
  browser->press("Limits");
  browser->press("Sign out");
  EXPECT_TRUE(shows("Admin token"));
  EXPECT_EQ(browser->evaluate("return sessionStorage.length"), "0");
}

TEST_F(Console, TheOverviewCountsEachRefusalOnceAndNotItself) {
  sign_in();
  ASSERT_TRUE(shows("Requests: 0."));
  EXPECT_TRUE(throughout(2500ms, [&] { return contains(browser->text(), "Requests a second\n0\n"); }));
  gateway.statuses("/app/", 8);
  EXPECT_TRUE(shows("Refused by limits\n5\n"));
  EXPECT_TRUE(shows("/app/"));
  EXPECT_THAT(browser->text(), Not(HasSubstr("/admin/")));
}

TEST_F(Console, AFrozenGatewayAndAFullOrDeadRedisShow) {
  sign_in();
  gateway.process().freeze();
  EXPECT_TRUE(shows("The gateway does not answer. These figures are"));
  gateway.process().thaw();
  EXPECT_TRUE(eventually([&] { return !contains(browser->text(), "does not answer"); }));
  redis.command({"CONFIG", "SET", "maxmemory", "2500000"});
  RedisClient filler = redis.client();
  for (int i = 0; filler.try_command({"SET", std::to_string(i), repeat("x", 1000)}).type != '-'; ++i)
    ASSERT_LT(i, 5000);
  EXPECT_TRUE(shows("degraded"));
  redis.kill();
  EXPECT_TRUE(shows("down"));
  EXPECT_TRUE(shows("of this gateway alone"));
  browser->press("Links");
  EXPECT_TRUE(shows("Redis is unavailable"));
}

TEST_F(Console, ALookedUpKeyStaysLiveAndIsRaisedBlockedAndReset) {
  const Headers customer{{"X-Customer", "<i>acme</i>"}};
  go_to("limits");
  browser->press("customer");
  browser->fill("Key", std::string{" <i>acme</i> "} + Browser::enter);
  ASSERT_TRUE(shows("<i>acme</i> has no usage"));
  gateway.get("/app/", customer);
  ASSERT_TRUE(shows("<i>acme</i> has used 1 of 3"));
  browser->press("Change limit");
  browser->fill("New limit", "10");
  browser->double_click("Set limit");
  ASSERT_TRUE(shows("has used 1 of 10"));
  EXPECT_TRUE(shows("limit of 10"));
  browser->press("Block");
  browser->press("Block");
  ASSERT_TRUE(shows("is blocked until"));
  EXPECT_EQ(gateway.get("/app/", customer).status, 429);
  browser->photograph("zone");
  browser->press("Unblock");
  EXPECT_TRUE(shows("has no usage"));
  EXPECT_EQ(gateway.get("/app/", customer).status, 200);
}

TEST_F(Console, EveryRowActsOnItsOwnRecord) {
  const Headers long_key{{"X-Customer", repeat("k", 300)}};
  for (const auto& [zone, target, headers] : std::vector<std::tuple<std::string, std::string, Headers>>{
           {"customer", "/app/", {}}, {"twin", "/app/", long_key}, {"hidden", "/hidden/?monkey=hunter2", {}}}) {
    const int tries = headers.empty() ? 5 : 9;
    for (int i = 0; i < tries; ++i) gateway.get(target, headers);
    go_to("limits/" + zone);
    browser->click("//td/button[.='Look up']");
    ASSERT_TRUE(shows(zone == "hidden" ? "has used 1 of 1" : "has used 3 of 3")) << zone;
    browser->press("Reset");
    ASSERT_TRUE(shows("has no usage"));
  }
  EXPECT_THAT(browser->text() + gateway.admin("GET", "limits").body + gateway.admin("GET", "audit").body,
              Not(HasSubstr("hunter2")));
  EXPECT_EQ(gateway.get("/hidden/?monkey=hunter2").status, 200);
  EXPECT_EQ(gateway.admin("GET", "limits/customer?address=127.0.0.1").json("/data/used"), "0");
  EXPECT_EQ(gateway.admin("GET", "limits/twin?address=127.0.0.1").json("/data/used"), "3");
}

TEST_F(Console, AListStaysLiveWhileItHasTheFocus) {
  gateway.admin("PUT", "consumers/bob");
  go_to("consumers");
  ASSERT_TRUE(shows("bob"));
  browser->evaluate("document.querySelector('td a').focus()");
  gateway.admin("PUT", "consumers/ann");
  EXPECT_TRUE(shows("ann"));
  EXPECT_EQ(browser->evaluate("return document.activeElement.textContent"), "bob");
}

TEST_F(Console, ALateReplyNeverReplacesANewerOne) {
  for (const char* name : {"consumers/ann", "consumers/bob"}) gateway.admin("PUT", name);
  go_to("consumers");
  browser->evaluate(R"(const real = fetch; window.held = [];
      window.fetch = (url, ...rest) => url.includes('prefix=an') ? new Promise((go) => held.push(() => go(real(url, ...rest)))) : real(url, ...rest))");
  browser->fill("Search", "an");
  ASSERT_TRUE(eventually([&] { return browser->evaluate("return held.length") != "0"; }));
  browser->fill("Search", "bo");
  ASSERT_TRUE(eventually([&] { return !contains(browser->text(), "ann"); }));
  browser->evaluate("held.forEach((go) => go())");
  EXPECT_TRUE(throughout(500ms, [&] { return !contains(browser->text(), "ann"); }));
}

TEST_F(Console, AConsumerIsCreatedGivenAKeyBilledAndRevoked) {
  go_to("consumers");
  browser->press("New consumer");
  browser->fill("Name", "<b>acme");
  browser->fill("Plan", std::string{"free"} + Browser::enter);
  browser->press("Issue a key");
  browser->press("Issue");
  ASSERT_TRUE(shows("never shown again"));
  const Headers key{{"X-API-Key", browser->evaluate("return document.querySelector('dialog[open] code').textContent")}};
  browser->press("Done");
  EXPECT_EQ(gateway.get("/paid/", key).body, "free");
  browser->press("Change plan");
  browser->fill("Plan", std::string{"pro"} + Browser::enter);
  ASSERT_TRUE(shows("plan: pro"));
  EXPECT_EQ(gateway.get("/paid/", key).body, "pro");
  EXPECT_TRUE(shows("2 this month"));
  browser->press("Export usage");
  EXPECT_THAT(download("Download"), HasSubstr("<b>acme,20"));
  browser->press("Revoke");
  browser->press("Revoke key");
  ASSERT_TRUE(shows("No keys yet"));
  EXPECT_EQ(gateway.get("/paid/", key).status, 401);
}

TEST_F(Console, ARoomIsWatchedAndSteered) {
  gateway.statuses("/room/", 3);
  go_to("rooms");
  ASSERT_TRUE(shows("Inside\n1 of 1\nWaiting\n2"));
  browser->press("Steer");
  browser->fill("Let in at most, such as 100/1m", std::string{"fast"} + Browser::enter);
  EXPECT_TRUE(refuses("admit", "must be a rate"));
  browser->fill("Let in at most, such as 100/1m", "");
  browser->fill("Most inside", std::string{"5"} + Browser::enter);
  EXPECT_TRUE(shows("Inside\n3 of 5"));
  browser->press("Pause");
  EXPECT_TRUE(shows("Resume"));
  EXPECT_EQ(gateway.get("/room/").status, 429);
}

TEST_F(Console, TheCacheIsPurgedByUrlAndAMissSaysSo) {
  for (const char* target : {"/cached/a%20b", "/cached/a%20b", "/cached/b", "/cached/c"}) gateway.get(target);
  go_to("cache");
  ASSERT_TRUE(shows("25%"));
  browser->fill("URL, key or prefix", "https://shop.test/cached/a%20b?x#top");
  browser->double_click("Purge");
  EXPECT_TRUE(shows("Purged 1"));
  EXPECT_THAT(browser->text(), Not(HasSubstr("Nothing is cached")));
  browser->fill("URL, key or prefix", std::string{"/cached/a b"} + Browser::enter);
  EXPECT_TRUE(refuses("text", "nothing was purged"));
  browser->press("Everything");
  browser->press("Purge all");
  EXPECT_TRUE(shows("Purged 2"));
}

TEST_F(Console, ANamedTokenSeesItsOwnPartAndIsInTheAuditLog) {
  go_to("tokens");
  browser->press("New token");
  browser->fill("Name", "support");
  set_value("role", "limits");
  browser->press("Issue");
  ASSERT_TRUE(shows("never shown again"));
  const std::string token = browser->evaluate("return document.querySelector('dialog[open] code').textContent");
  gateway.request(
      {"PUT", "/admin/api/limits/customer?key=acme", {{"Authorization", "Bearer " + token}}, R"({"limit":70})"});
  go_to("audit");
  EXPECT_TRUE(shows("support · override limit · limits/customer acme"));
  EXPECT_TRUE(shows("3 → 70"));
  sign_in(1280, token);
  EXPECT_EQ(browser->evaluate("return document.querySelector('nav').textContent"), "OverviewLimits");
  gateway.admin("DELETE", "tokens/support");
  EXPECT_TRUE(shows("Admin token"));
}

TEST_F(Console, EveryScreenFitsAPhoneAndTakesTheKeyboardInLightAndDark) {
  const std::string name = repeat("long", 15);
  put_sale(gateway, R"({"total":1000000,"hold_seconds":0,"notify_url":"http://127.0.0.1:1/orders"})");
  win(gateway, name);
  shorten(
      gateway,
      fmt::format(
          R"({{"url":"http://a.test/{0}","custom_code":"abc","tags":["{0}{0}"],"rules":[{{"device":"ios","url":"b.test"}}]}})",
          name));
  visit(gateway, "abc", {{"X-Real-IP", "192.0.2.1"}});
  gateway.admin("PUT", "consumers/" + name, R"({"plan":"pro"})");
  gateway.admin("POST", "consumers/" + name + "/keys");
  gateway.admin("POST", "tokens/" + name, R"({"role":"read"})");
  gateway.statuses("/app/", 5);
  const Headers pages{
      {"", "Requests: "},        {"gateways/" + gateway.admin("GET", "status").json("/data/id"), "Requests: "},
      {"limits", "monthly"},     {"limits/customer", "Look up"},
      {"consumers", name},       {"consumers/" + name, "this month"},
      {"links", "1 in all"},     {"links/abc", "Sweden"},
      {"import", "Check first"}, {"sales", "delivery failing"},
      {"sales/drop", "Refund"},  {"rooms", "Waiting"},
      {"cache", "Misses"},       {"tokens", name},
      {"audit", "create"}};
  gateway.admin("POST", "links", "url=http://b.test&custom_code=gone");
  gateway.admin("DELETE", "links/gone");
  sign_in(390);
  for (const std::string theme : {"light", "dark"}) {
    browser->emulate("setEmulatedMedia",
                     fmt::format(R"({{"features":[{{"name":"prefers-color-scheme","value":"{}"}}]}})", theme));
    int number = 0;
    for (const auto& [page, text] : pages) {
      go_to(page);
      ASSERT_TRUE(shows(text)) << page;
      EXPECT_EQ(browser->evaluate("return document.documentElement.scrollWidth"),
                browser->evaluate("return document.documentElement.clientWidth"))
          << page;
      EXPECT_EQ(browser->evaluate("return [...document.querySelectorAll('main *')].filter((node) => node.onclick && "
                                  "node.tabIndex < 0).length"),
                "0")
          << page;
      EXPECT_EQ(browser->evaluate("return document.activeElement.tagName"), "H1");
      browser->photograph(fmt::format("phone-{}-{:02}", theme, ++number));
    }
  }
  go_to("sales");
  ASSERT_TRUE(shows("delivery failing"));
  EXPECT_EQ(browser->evaluate("return document.querySelector('td a').offsetWidth > 25"), "true");
  browser->type(Browser::tab);
  browser->type(Browser::enter);
  browser->type(std::string{"drop"} + Browser::tab + "5" + Browser::enter);
  ASSERT_TRUE(refuses("id", "already a sale"));
  EXPECT_EQ(browser->evaluate(
                "const {top, bottom} = refusal.getBoundingClientRect(); return top >= 0 && bottom <= innerHeight"),
            "true");
  browser->photograph("phone-dialog");
}

TEST(ConsoleOfAFleet, ShowsTwoGatewaysOnClusterOverTls) {
  const RedisCluster cluster{{}, RedisCluster::Shape::without_replicas};
  const TempDir folder;
  write_country_database(folder.path("countries"));
  Authority authority;
  const int secure_port = free_port();
  const std::string http = cluster.block() +
                           "access_log off; admin_token 0123456789abcdef; set_real_ip_from 127.0.0.1; geoip_database " +
                           folder.path("countries") + ';';
  const Gateway first{http, fmt::format("listen 127.0.0.1:{} ssl; {} {}", secure_port,
                                        authority.issue("localhost").directives(), link_routes)};
  Gateway second{http, link_routes};
  shorten(second, "url=http://a.test&custom_code=abc");
  for (int i = 0; i < 3; ++i) visit(i == 0 ? first : second, "abc", {{"X-Real-IP", "192.0.2.1"}});

  Browser browser{fmt::format("https://localhost:{}/admin/", secure_port)};
  browser.fill("Admin token", std::string{"0123456789abcdef"} + Browser::enter);
  EXPECT_TRUE(browser.shows("Link clicks\n3")) << browser.text();
  EXPECT_TRUE(browser.shows("configuration differs"));
  browser.photograph("fleet");
  EXPECT_EQ(second.stop(SIGKILL), 128 + SIGKILL);
  EXPECT_TRUE(browser.shows("silent for"));
  browser.press("Links");
  browser.press("abc");
  EXPECT_TRUE(browser.shows("Sweden"));
  EXPECT_TRUE(browser.shows(fmt::format("https://localhost:{}/abc", secure_port)));
  EXPECT_EQ(browser.complaints(), "");
}

}  // namespace
}  // namespace sluice::test
