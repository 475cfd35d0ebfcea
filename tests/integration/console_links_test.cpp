// The console's pages for links, and the pages that visitors see, in Chromium.

#include "support/console.hpp"

namespace sluice::test {
namespace {

class ConsoleLinks : public ConsoleTest {
 protected:
  std::string total() { return gateway.admin("GET", "links").json("/data/total"); }
  void choose_file(const std::string& text) {
    write_file(gateway.path("links.csv"), text);
    go_to("import");
    browser->fill("File", gateway.path("links.csv"));
  }
};

TEST_F(ConsoleLinks, OneIsCreatedEditedRenamedAndDeleted) {
  go_to("links");
  ASSERT_TRUE(shows("No links yet"));
  browser->fill("Long URL", std::string{"ftp://a.test"} + Browser::enter);
  EXPECT_TRUE(refuses("url", "not a web address"));
  browser->fill("Long URL", "example.com:8080/winter");
  browser->press("More options");
  browser->fill("Custom code", "winter");
  browser->double_click("Shorten");
  ASSERT_TRUE(shows(url("/winter")));
  EXPECT_EQ(total(), "1");
  browser->press("Copy");
  EXPECT_TRUE(shows("Copied"));
  browser->press("QR code");
  EXPECT_TRUE(eventually(
      [&] { return browser->evaluate("return document.querySelector('dialog img')?.naturalWidth > 0") == "true"; }));
  browser->type(Browser::escape);

  browser->press("winter");
  browser->press("Edit");
  gateway.admin("PATCH", "links/winter", R"({"title":"by a colleague"})");
  browser->fill("Long URL", "münchen.de/a");
  browser->fill("Custom code", "spring");
  browser->photograph("edit");
  browser->press("Save");
  ASSERT_TRUE(shows("/spring → https://xn--mnchen-3ya.de/a"));
  EXPECT_TRUE(shows("by a colleague"));
  EXPECT_EQ(visit(gateway, "winter").header("Location"), "https://xn--mnchen-3ya.de/a");
  browser->press("Delete");
  browser->press("Delete link");
  EXPECT_TRUE(shows("0 in all"));
  go_to("links/100%");
  EXPECT_TRUE(shows("There is no such link"));
}

TEST_F(ConsoleLinks, RulesAndVariantsAreEditedAndCounted) {
  shorten(gateway, "url=http://a.test&custom_code=abc");
  go_to("links/abc");
  browser->press("Rules");
  browser->press("Add a rule");
  browser->fill("Countries", "Sweden");
  browser->fill("Go to", std::string{"se.test"} + Browser::enter);
  EXPECT_TRUE(shows("country must be a code of two letters"));
  browser->photograph("rules");
  browser->fill("Countries", std::string{"se"} + Browser::enter);
  ASSERT_TRUE(shows("everyone else"));
  browser->press("A/B targets");
  browser->press("Add a target");
  browser->fill("Go to", std::string{"b.test"} + Browser::enter);
  ASSERT_TRUE(shows("weight 1"));
  EXPECT_EQ(visit(gateway, "abc", {{"X-Real-IP", "192.0.2.1"}}).header("Location"), "https://se.test");
  EXPECT_EQ(visit(gateway, "abc").header("Location"), "https://b.test");
}

TEST_F(ConsoleLinks, ASearchFindsWhatPeopleTypeAndIsKept) {
  shorten(gateway, R"({"url":"http://a.test","custom_code":"summer","title":"Soldes d'ÉTÉ à Paris"})");
  for (int i = 0; i < 30; ++i) shorten(gateway, fmt::format("url=http://a.test&title=filler&custom_code=code{}", i));
  go_to("links");
  for (const std::string words : {"paris soldes", "été", "https://s.example/summer?utm=1"}) {
    browser->fill("Search", "nothing like it");
    ASSERT_TRUE(shows("No link matches"));
    browser->fill("Search", words);
    EXPECT_TRUE(shows("Soldes")) << words;
  }
  browser->fill("Search", "filler");
  browser->press("Next");
  browser->press("code0");
  ASSERT_TRUE(shows("Latest visits"));
  browser->evaluate("history.back()");
  ASSERT_TRUE(shows("Previous"));
  EXPECT_EQ(browser->evaluate("return document.querySelector('[type=search]').value"), "filler");

  browser->click("//th/input");
  browser->press("Add tags");
  browser->fill("Tags, with commas between", std::string{"old"} + Browser::enter);
  ASSERT_TRUE(shows("Changed 5 links"));
  EXPECT_EQ(statistic(gateway, "code0", "tags"), R"(["old"])");
  browser->click("//th/input");
  browser->press("Delete");
  browser->press("Delete links");
  EXPECT_TRUE(shows("26 in all"));
}

TEST_F(ConsoleLinks, MarkupInATitleUserAgentOrReferrerShowsAsText) {
  const std::string markup = "<img src=x onerror=alert(1)>";
  shorten(
      gateway,
      fmt::format(R"({{"url":"http://a.test","custom_code":"abc","title":"title {0}","tags":["tag {0}"]}})", markup));
  visit(
      gateway, "abc",
      {{"User-Agent", browser_agent + " " + markup}, {"Referer", "http://from" + markup}, {"X-Real-IP", "192.0.2.1"}});
  go_to("links");
  EXPECT_TRUE(shows("title " + markup));
  browser->press("abc");
  for (const std::string& text : {"tag " + markup, "Firefox/128.0 " + markup, "from" + markup, std::string{"Sweden"}})
    EXPECT_TRUE(shows(text));
  EXPECT_EQ(browser->evaluate("return document.querySelectorAll('main img').length"), "0");
  EXPECT_EQ(browser->evaluate("return document.querySelector('.chart').ariaLabel"),
            "Clicks over time, with a peak of 1");
}

TEST_F(ConsoleLinks, DatesAreInTheOperatorsZoneAndReferrersAddUp) {
  browser.emplace(url("/admin/"));
  browser->emulate("setTimezoneOverride", R"({"timezoneId":"America/New_York"})");
  browser->open(url("/admin/?again"));
  browser->fill("Admin token", main_token() + Browser::enter);
  ASSERT_TRUE(shows("Gateways"));
  choose_file("code,url,created\nabc,http://a.test,2024-03-25\n");
  browser->click("//button[.='Import']");
  ASSERT_TRUE(shows("Created\n1"));
  EXPECT_EQ(statistic(gateway, "abc", "created_at"), "1711339200");

  for (int i = 0; i < 14; ++i) visit(gateway, "abc", {{"Referer", fmt::format("http://site{}.test/", i)}});
  visit(gateway, "abc");
  go_to("links/abc?days=30");
  EXPECT_TRUE(shows("Created Mar 25, 2024"));
  EXPECT_TRUE(shows("In America/New_York time"));
  ASSERT_TRUE(shows("Clicks\n15"));
  EXPECT_THAT(browser->text(), ContainsRegex("All others\\s+4\\s+None named\\s+1"));
  EXPECT_EQ(browser->evaluate("return document.querySelector('.bars').lastChild.title"),
            browser->evaluate("return new Date().toLocaleDateString([], {dateStyle: 'medium'}) + ': 15 clicks'"));
}

TEST_F(ConsoleLinks, AFileIsCheckedAndImportedAndAllItsFailuresCanBeHad) {
  std::string csv = "url,title,expires\nhttp://a.test,when,03/04/2040\n";
  for (int i = 0; i < 250; ++i) csv += "nonsense,bad,\n";
  for (int i = 0; i < 3000; ++i) csv += fmt::format("https://example.com/{},good,null\n", i);
  choose_file(csv);
  browser->press("Check first");
  ASSERT_TRUE(shows("To be created\n3,000"));
  EXPECT_TRUE(shows("Choose what comes first in dates"));
  EXPECT_THAT(browser->text(), Not(HasSubstr("dates=")));
  EXPECT_EQ(total(), "0");
  browser->photograph("import");
  EXPECT_EQ(occurrences(download("Download all 251"), "not a web address"), 250U);
  browser->double_click("Import");
  ASSERT_TRUE(shows("Created\n3,000"));
  EXPECT_EQ(total(), "3000");

  write_file(gateway.path("links.csv"), csv + "http://mended.test,,\n");
  browser->click("//button[.='Import']");
  EXPECT_TRUE(refuses("file", "Choose it again"));
  browser->fill("File", gateway.path("links.csv"));
  browser->click("//button[.='Import']");
  EXPECT_TRUE(shows("Created\n1\nAlready there\n3,000"));
}

TEST_F(ConsoleLinks, AColumnThatMayHoldCodesMustBeLookedAt) {
  choose_file("Kürzel,URL\nflyer,http://a.test\nposter,http://b.test\n");
  browser->click("//button[.='Import']");
  ASSERT_TRUE(shows("may hold the links' codes"));
  EXPECT_EQ(total(), "0");
  browser->evaluate("document.querySelector('[name=column]').value = 'code'");
  browser->click("//button[.='Import']");
  ASSERT_TRUE(shows("Created\n2"));
  EXPECT_EQ(visit(gateway, "poster").header("Location"), "http://b.test");
}

TEST_F(ConsoleLinks, ThePublicFormTakesABareHostAndACustomCode) {
  browser.emplace(url("/"));
  browser->fill("Long URL", "www.example.com");
  browser->fill("Custom code", std::string{"api"} + Browser::enter);
  EXPECT_TRUE(shows("Please choose another"));
  browser->fill("Custom code", "");
  browser->double_click("Shorten");
  ASSERT_TRUE(shows(url("/")));
  EXPECT_EQ(total(), "1");
  EXPECT_EQ(gateway.admin("GET", "links").json("/data/links/0/long_url"), "https://www.example.com");
  browser->photograph("form");
}

TEST_F(ConsoleLinks, AVisitorGetsPagesAndIsNeverLockedOut) {
  const std::string target = "url=http://" + backend.address() + "/landing";
  shorten(gateway, target + "&custom_code=once&max_visits=1");
  shorten(gateway, target + "&custom_code=locked&password=sesame");
  // A headless browser says so, and is taken for a bot.
  browser.emplace(url("/once"), 390);
  browser->press("Open");
  EXPECT_TRUE(shows("/landing"));
  for (const auto& [path, text] : Headers{{"/once", "has been used up"}, {"/nothing", "not found"}}) {
    browser->open(url(path));
    EXPECT_TRUE(shows(text));
    EXPECT_EQ(browser->evaluate("return document.contentType"), "text/html");
  }
  browser->open(url("/locked"));
  browser->fill("Password", std::string{"wrong"} + Browser::enter);
  ASSERT_TRUE(shows("hat is not the password"));
  browser->photograph("password");
  browser->fill("Password", std::string{"sesame"} + Browser::enter);
  EXPECT_TRUE(shows("/landing"));
  EXPECT_EQ(backend.last_request().body, "");
}

}  // namespace
}  // namespace sluice::test
