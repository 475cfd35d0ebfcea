#include "support/browser.hpp"
#include "support/links.hpp"
#include "support/sales.hpp"

namespace sluice::test {
namespace {

class Console : public Test {
 protected:
  ~Console() override { EXPECT_EQ(browser->complaints(), ""); }

  void sign_in(int width = 1280) {
    browser.emplace(url("/admin/"), width);
    browser->fill("Admin token", lines(read_file(gateway.path("data/admin-token"))).at(0) + Browser::enter);
    ASSERT_TRUE(browser->shows("Requests a second"));
  }
  std::string url(std::string_view path) const { return fmt::format("http://localhost:{}{}", gateway.port(), path); }

  static GatewayOptions with_countries() {
    const TempDir folder;
    write_country_database(folder.path("countries"));
    return {.files = {{"countries", folder.read("countries")}}};
  }

  RedisServer redis;
  Backend backend;
  Gateway gateway{redis.block("timeout 1s;") + backend.upstream() +
                      R"(access_log off; geoip_database countries; set_real_ip_from 127.0.0.1;
                      rate_limit_zone customer key=$http_x_customer rate=3/1h;
                  rate_limit_zone monthly key=$consumer rate=unlimited history=40d;)",
                  link_routes +
                      R"(
                      location = /       { shortlink_form /api/create; }
                      location = /claim  { seckill_token sale=$arg_sale user=$json_user; }
                      location /app/     { rate_limit customer; proxy_pass http://backend; }
                      location /paid/    { auth_consumer on; rate_limit monthly; respond 200 $consumer_plan; }
      location /cached/  { cache key=$uri ttl=1h; proxy_pass http://backend; })",
                  with_countries()};
  std::optional<Browser> browser;
};

TEST_F(Console, SignsInOnlyWithTheTokenAndLoadsNothingFromElsewhere) {
  EXPECT_THAT(gateway.get("/admin/").header("Content-Security-Policy"),
              AllOf(HasSubstr("default-src 'none'"), Not(HasSubstr("unsafe"))));
  browser.emplace(url("/admin"));
  browser->fill("Admin token", std::string{"wrong"} + Browser::enter);
  EXPECT_TRUE(browser->shows("That is not the admin token"));
  browser->photograph("sign-in");
  browser->fill("Admin token", lines(read_file(gateway.path("data/admin-token"))).at(0) + Browser::enter);
  EXPECT_TRUE(browser->shows(backend.address()));
  EXPECT_EQ(
      browser->evaluate(
          "return performance.getEntriesByType('resource').filter(({name}) => !name.startsWith(location.origin))"),
      "[]");
  browser->press("Sign out");
  EXPECT_TRUE(browser->shows("Admin token"));
  EXPECT_EQ(browser->evaluate("return sessionStorage.length"), "0");
}

TEST_F(Console, TheOverviewFollowsTrafficAndHealth) {
  sign_in();
  ASSERT_TRUE(browser->shows("Refused by limits\n0"));
  for (int i = 0; i < 45; ++i) gateway.get("/app/", {{"X-Customer", "acme"}});
  EXPECT_TRUE(browser->shows("Refused by limits\n42"));
  redis.kill();
  EXPECT_TRUE(browser->shows("down"));
  browser->photograph("overview");
  browser->press("Links");
  EXPECT_TRUE(browser->shows("Redis is unavailable"));
}

TEST_F(Console, SupportLooksUpRaisesAndResetsALimit) {
  const Headers customer{{"X-Customer", "<i>acme</i>"}};
  for (int i = 0; i < 5; ++i) gateway.get("/app/", customer);
  sign_in();
  browser->press("Limits");
  browser->click("//td/button[.='Look up']");
  ASSERT_TRUE(browser->shows("<i>acme</i> has used 3 of 3"));
  browser->fill("New limit", std::string{"10"} + Browser::enter);
  ASSERT_TRUE(browser->shows("has used 3 of 10"));
  EXPECT_EQ(gateway.get("/app/", customer).status, 200);
  browser->photograph("limits");
  browser->press("Reset");
  EXPECT_TRUE(browser->shows("has used 0 of 3"));
}

TEST_F(Console, ALinkIsCreatedFoundEditedAndDeleted) {
  sign_in();
  browser->press("Links");
  ASSERT_TRUE(browser->shows("No links yet"));
  browser->fill("Long URL", std::string{"ftp://a.test"} + Browser::enter);
  EXPECT_TRUE(browser->shows("invalid url format"));
  browser->fill("Long URL", "example.com/winter");
  browser->press("More options");
  browser->fill("Custom code", "winter");
  browser->press("Shorten");
  ASSERT_TRUE(browser->shows(url("/winter")));
  browser->press("Copy");
  EXPECT_TRUE(browser->shows("Copied"));
  browser->press("QR code");
  EXPECT_TRUE(eventually(
      [&] { return browser->evaluate("return document.querySelector('dialog img')?.naturalWidth > 0") == "true"; }));
  browser->photograph("qr");
  browser->type(Browser::escape);

  shorten(gateway, "url=http://a.test&custom_code=other");
  browser->fill("Search", "nothing like it");
  EXPECT_TRUE(browser->shows("No link matches"));
  browser->fill("Search", "WINTER");
  browser->press("winter");
  browser->press("Edit");
  browser->fill("Long URL", "https://example.com/spring");
  browser->photograph("edit");
  browser->press("Save");
  ASSERT_TRUE(browser->shows("→ https://example.com/spring"));
  EXPECT_EQ(visit(gateway, "winter").header("Location"), "https://example.com/spring");
  browser->press("Delete");
  browser->press("Delete link");
  EXPECT_TRUE(browser->shows("1 in all"));
  EXPECT_EQ(visit(gateway, "winter").status, 404);
}

TEST_F(Console, MarkupInATitleUserAgentOrReferrerShowsAsText) {
  const std::string markup = "<img src=x onerror=alert(1)>";
  shorten(
      gateway,
      fmt::format(R"({{"url":"http://a.test","custom_code":"abc","title":"title {0}","tags":["tag {0}"]}})", markup));
  visit(
      gateway, "abc",
      {{"User-Agent", browser_agent + " " + markup}, {"Referer", "http://from" + markup}, {"X-Real-IP", "192.0.2.1"}});
  sign_in();
  browser->press("Links");
  EXPECT_TRUE(browser->shows("title " + markup));
  browser->press("abc");
  for (const std::string& text : {"tag " + markup, "Firefox/128.0 " + markup, "from" + markup, std::string{"Sweden"}})
    EXPECT_TRUE(browser->shows(text)) << text;
  EXPECT_EQ(browser->evaluate("return document.querySelectorAll('main img').length"), "0");
  EXPECT_EQ(browser->evaluate("return document.querySelector('.chart').ariaLabel"),
            "Clicks over time, with a peak of 1");
  browser->photograph("link");
}

TEST_F(Console, AFileIsCheckedAndThenImported) {
  std::string csv = "code,url\nbad,nonsense\n";
  for (int i = 0; i < 3000; ++i) csv += fmt::format("link{0},https://example.com/{0}\n", i);
  write_file(gateway.path("links.csv"), csv);
  sign_in();
  browser->press("Import");
  browser->fill("File", gateway.path("links.csv"));
  browser->press("Check first");
  ASSERT_TRUE(browser->shows("To be created\n3,000")) << browser->text();
  EXPECT_TRUE(browser->shows("invalid url format"));
  EXPECT_EQ(visit(gateway, "link7").status, 404);
  browser->photograph("import");
  browser->click("//button[.='Import']");
  ASSERT_TRUE(browser->shows("Created\n3,000"));
  browser->press("Links");
  browser->press("Show more");
  EXPECT_TRUE(browser->shows("link49"));
  browser->photograph("links");
}

TEST_F(Console, ASaleIsCreatedWatchedPausedAndRestocked) {
  sign_in();
  browser->press("Sales");
  ASSERT_TRUE(browser->shows("No sales yet"));
  browser->press("New sale");
  browser->fill("Id", "drop");
  browser->fill("Stock", "3");
  browser->press("Create");
  ASSERT_TRUE(browser->shows("Available\n3"));
  win(gateway, "ann");
  EXPECT_TRUE(browser->shows("Held\n1"));
  browser->press("Edit");
  browser->fill("Seconds to confirm; 0 buys at once", "0");
  browser->press("Save");
  ASSERT_TRUE(eventually([&] { return gateway.admin("GET", "sales/drop").json("/data/hold_seconds") == "0"; }));
  win(gateway, "bob");
  EXPECT_TRUE(browser->shows("Confirmed\n1"));
  browser->press("Pause");
  ASSERT_TRUE(browser->shows("Resume"));
  EXPECT_EQ(verdict(claim(gateway, "cy")), "403 paused");
  browser->press("Restock");
  browser->fill("New total, with what is sold", std::string{"1"} + Browser::enter);
  EXPECT_TRUE(browser->shows("total is below"));
  browser->fill("New total, with what is sold", std::string{"10"} + Browser::enter);
  EXPECT_TRUE(browser->shows("Available\n8"));
  browser->photograph("sale");
  browser->evaluate(
      "URL.createObjectURL = (file) => file.text().then((text) => window.saved = text);"
      "HTMLAnchorElement.prototype.click = () => {}");
  browser->press("Download orders");
  EXPECT_TRUE(eventually([&] { return contains(browser->evaluate("return window.saved"), ",drop,bob,1,"); }));
}

TEST_F(Console, AConsumerIsCreatedGivenAKeyBilledAndRevoked) {
  sign_in();
  browser->press("Consumers");
  browser->press("New consumer");
  browser->fill("Name", "<b>acme");
  browser->fill("Plan", std::string{"free"} + Browser::enter);
  browser->press("Issue a key");
  browser->press("Issue");
  ASSERT_TRUE(browser->shows("never shown again"));
  const Headers key{{"X-API-Key", browser->evaluate("return document.querySelector('dialog[open] code').textContent")}};
  browser->press("Done");
  EXPECT_EQ(gateway.get("/paid/", key).body, "free");
  browser->press("Change plan");
  browser->fill("Plan", std::string{"pro"} + Browser::enter);
  ASSERT_TRUE(browser->shows("plan: pro"));
  EXPECT_EQ(gateway.get("/paid/", key).body, "pro");
  EXPECT_TRUE(browser->shows("2 this month"));
  browser->photograph("consumer");
  browser->evaluate(
      "URL.createObjectURL = (file) => file.text().then((text) => window.saved = text);"
      "HTMLAnchorElement.prototype.click = () => {}");
  browser->press("Export usage");
  browser->press("Download");
  EXPECT_TRUE(eventually([&] { return contains(browser->evaluate("return window.saved"), "<b>acme,20"); }));
  browser->press("Revoke");
  browser->press("Revoke key");
  ASSERT_TRUE(browser->shows("No keys yet"));
  EXPECT_EQ(gateway.get("/paid/", key).status, 401);
}

TEST_F(Console, TheCacheIsWatchedAndPurged) {
  for (const char* target : {"/cached/a", "/cached/a", "/cached/b", "/cached/c"}) gateway.get(target);
  sign_in();
  browser->press("Cache");
  ASSERT_TRUE(browser->shows("25%"));
  browser->fill("Key or prefix", std::string{"/cached/a"} + Browser::enter);
  EXPECT_TRUE(browser->shows("Purged 1"));
  browser->photograph("cache");
  browser->press("Everything");
  browser->press("Purge all");
  EXPECT_TRUE(browser->shows("Purged 2"));
}

TEST_F(Console, WorksByKeyboardAndFitsAPhone) {
  put_sale(gateway, R"({"total":1000000})");
  sign_in(360);
  browser->open(url("/admin/#/links"));
  ASSERT_TRUE(browser->shows("No links yet"));
  browser->type(Browser::tab);
  browser->type(Browser::tab);
  browser->type("https://example.com/" + repeat("long", 40) + Browser::enter);
  ASSERT_TRUE(browser->shows("1 in all"));
  const std::string code = gateway.admin("GET", "links").json("/data/links/0/short_code");
  for (const auto& [page, text] : Headers{{"links", "1 in all"},
                                          {"links/" + code, "No visits yet"},
                                          {"limits", "Look up"},
                                          {"consumers", "No consumers yet"},
                                          {"import", "Check first"},
                                          {"sales", "1,000,000"},
                                          {"sales/drop", "Ledger"},
                                          {"cache", "Misses"},
                                          {"", "in flight"}}) {
    browser->open(url("/admin/#/" + page));
    EXPECT_TRUE(browser->shows(text));
    EXPECT_EQ(browser->evaluate("return document.documentElement.scrollWidth <= innerWidth"), "true") << page;
    browser->photograph("phone-" + text);
  }
}

TEST_F(Console, ThePublicFormShortensALink) {
  browser.emplace(url("/"));
  browser->fill("Long URL", "http://" + backend.address() + "/landing" + Browser::enter);
  ASSERT_TRUE(browser->shows(url("/")));
  browser->photograph("form");
  browser->click("//a");
  EXPECT_TRUE(browser->shows("/landing"));
}

}  // namespace
}  // namespace sluice::test
