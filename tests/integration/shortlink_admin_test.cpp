// Listing, editing, importing and exporting links.

#include "support/links.hpp"

namespace sluice::test {
namespace {

class LinkAdmin : public AnyRedis {
 protected:
  Response import(std::string csv, std::string_view query = "") const {
    return gateway.admin("POST", fmt::format("link-import{}", query), std::move(csv));
  }
  std::string field(const std::string& code, std::string_view name) const {
    return gateway.admin("GET", "links/" + code).json(fmt::format("/data/{}", name));
  }

  static std::string numbered_links(int count) {
    std::string csv = "code,url,title\n";
    for (int i = 0; i < count; ++i)
      csv += fmt::format("link{0},https://example.com/a/fairly/long/address/{0},{1}\n", i,
                         i % 100 == 7 ? "Needle" : "hay");
    return csv;
  }

  Gateway gateway{block() + "shortlink_base_url https://s.test;", link_routes};
};
SLUICE_ON_ANY_REDIS(LinkAdmin);

TEST_P(LinkAdmin, PagesGiveEveryLinkOnceInOrderAndSearchLooksEverywhere) {
  // A link that is created while the gateway counts the 16 partitions can be counted twice until the next count.
  ASSERT_TRUE(eventually([&] { return calls("zcount") >= 16; }));
  ASSERT_EQ(import(numbered_links(730)).json("/data/created"), "730");
  const auto walk = [&](std::string_view query) {
    std::vector<std::string> codes;
    for (std::string cursor; cursor != "null";) {
      const Response page = gateway.admin("GET", fmt::format("links?{}&cursor={}", query, cursor));
      for (std::size_t i = 0; i < occurrences(page.body, "short_code"); ++i)
        codes.push_back(page.json(fmt::format("/data/links/{}/short_code", i)));
      cursor = page.json("/data/next_cursor");
      if (page.status != 200) throw std::runtime_error{page.body};
    }
    return codes;
  };
  const std::vector<std::string> all = walk("limit=73");
  ASSERT_EQ(all.size(), 730U);
  for (std::size_t i = 0; i < all.size(); ++i) ASSERT_EQ(all[i], fmt::format("link{}", i));
  EXPECT_THAT(walk("limit=3&q=nEEdle"), SizeIs(8));
  EXPECT_THAT(walk("q=https://s.test/link729"), ElementsAre("link729"));
  gateway.admin("POST", "links", R"({"url":"http://a.test","custom_code":"tagged","tags":["x","y"]})");
  EXPECT_THAT(walk("tag=y"), ElementsAre("tagged"));
  EXPECT_EQ(calls("keys") + calls("scan"), 0);
  EXPECT_EQ(gateway.admin("GET", "metrics").json("/data/active_shortcodes"), "731");
}

TEST_P(LinkAdmin, AnEditChangesOnlyWhatItNamesAndParallelOnesAllHold) {
  shorten(gateway, "url=http://a.test&custom_code=abc&title=old&max_visits=5&tags=x,y");
  const std::vector<std::string> edits{R"({"title":"new"})", R"({"max_visits":null})", R"({"status":301})",
                                       R"({"expires_at":9000000000})"};
  in_parallel(4, [&](int i) { EXPECT_EQ(gateway.admin("PATCH", "links/abc", edits[i]).status, 200); });
  for (const auto& [name, value] : Headers{{"title", "new"},
                                           {"max_visits", "null"},
                                           {"status", "301"},
                                           {"expires_at", "9000000000"},
                                           {"tags", R"(["x","y"])"},
                                           {"long_url", "http://a.test"}}) {
    EXPECT_EQ(field("abc", name), value);
  }
  for (const char* bad : {R"({"url":"ftp://a"})", R"({"titel":"x"})", R"({"custom_code":"a b"})"})
    EXPECT_TRUE(is_error(gateway.admin("PATCH", "links/abc", bad), 400));
  for (const char* method : {"GET", "PATCH", "DELETE"})
    EXPECT_TRUE(is_error(gateway.admin(method, "links/nothing"), 404));
}

TEST_P(LinkAdmin, AnExportIsSafeInASpreadsheetAndImportsBackUnchanged) {
  const std::vector<std::string> titles{"=1+1", "'=quoted", "@sum", "+1", R"(a \"b\", c;d\nnext line)", "产品"};
  for (const std::string& title : titles)
    shorten(gateway, fmt::format(R"({{"url":"http://a.test/?a,b","title":"{}","tags":["-x","y z"]}})", title));
  shorten(gateway,
          "url=http://"
          "a.test&custom_code=-lead&max_visits=2&status=307&forward_query=0&starts_at=1000&expires_at=9000000000");
  visit(gateway, "-lead");
  const std::string exported = gateway.admin("GET", "link-export").body;
  EXPECT_THAT(exported, AllOf(StartsWith("\xEF\xBB\xBF"
                                         "createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits,"),
                              Not(ContainsRegex(",\"?[-=+@]"))));

  const Gateway fresh{"shortlink_base_url https://s.test;", link_routes};
  EXPECT_EQ(fresh.admin("POST", "link-import", exported).json("/data/created"), "7");
  EXPECT_EQ(fresh.admin("GET", "link-export").body, exported);
  EXPECT_EQ(visit(fresh, "-lead").status, 307);
  EXPECT_EQ(visit(fresh, "-lead").status, 410);
  EXPECT_EQ(import(exported).json("/data/unchanged"), "7");
}

TEST_P(LinkAdmin, OtherShortenersFilesKeepTheirCodesDatesAndClicks) {
  const std::vector<std::string> files{
      // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): long files are split over lines
      "createdAt,domain,shortCode,shortUrl,longUrl,title,tags,visits\n2024-03-25T13:30:00+03:00,,abc,https://o.test/"
      "abc,http://a.test,T,x|y,1234\n",
      "keyword,url,title,timestamp,ip,clicks\nabc,http://a.test,T,2024-03-25 10:30:00,192.0.2.1,1234\n",
      "Short link,Destination URL,Clicks,Created "
      "at\nhttps://dub.test/abc,http://a.test,1234,2024-03-25T10:30:00.000Z\n",
      "Link,Custom Link,Date created,Title,Destination "
      "URL,Engagements,Status\nbit.test/abc,brand.test/second,2024-03-25 10:30:00 +0000 "
      "UTC,T,http://a.test,\"1,234\",Active\n",
      "\xEF\xBB\xBF"
      "sep=;\r\nLinks, as of March\r\n\r\n LONG_URL ;Short "
      "Code;Visits;Date\r\n;;;\r\nhttp://a.test;abc;1.234;25.03.2024 10:30\r\n\r\n",
      "Title\tURL\tSlug\tClicks\tCreated\r\"two\r\nlines\"\thttp://a.test\tabc\t1234\t3/25/2024 10:30 AM"};
  for (const std::string& file : files) {
    const Response result = import(file);
    EXPECT_EQ(result.json("/data/failed"), "0") << file << result.body;
    for (const auto& [name, value] :
         Headers{{"long_url", "http://a.test"}, {"created_at", "1711362600"}, {"clicks", "1234"}})
      EXPECT_EQ(field("abc", name), value) << file;
    gateway.admin("DELETE", "links/abc");
  }
  EXPECT_EQ(field("second", "clicks"), "0");
  import("source,target,hits\n/yourls/,http://a.test,7\n");
  import("Long URL;Short URL;Domain;Title;Tags\nhttp://a.test;https://o.test/shlink;;;x|y\n");
  import("shortCode,shortUrl,longUrl\n12,https://s.test/000012,http://a.test\n");
  EXPECT_EQ(field("yourls", "clicks") + field("shlink", "tags") + field("000012", "clicks"), R"(7["x","y"]0)");
}

TEST_P(LinkAdmin, ALinkThatItsOwnerTookDownIsNotImported) {
  const Response result =
      import("Link,Destination URL,Status\nbit.test/gone,http://a.test,Deleted\nbit.test/kept,http://a.test,Active\n");
  EXPECT_EQ(result.json("/data/rows/0/error"), "not_active");
  EXPECT_EQ(gateway.admin("GET", "links/gone").status, 404);
  EXPECT_EQ(field("kept", "long_url"), "http://a.test");
}

TEST_P(LinkAdmin, EachRowHasItsResultAndADryRunForetellsThem) {
  shorten(gateway, "url=http://mine.test&custom_code=taken");
  const std::string file =
      "code,url,created\nnew,http://a.test,\ntaken,http://other.test,\ntaken,http://mine.test,\n\nnew,http://"
      "b.test,\napi,http://a.test,\n"
      "bad,nonsense,\nwhen,http://a.test,03/04/2024\nwide,http://a.test/a,b,c\nlatin,http://a.test/\xE9,\nopen,\"http:/"
      "/"
      "a.test,\nlost,http://a.test,\n";
  const Response foretold = import(file, "?dry_run=1");
  EXPECT_EQ(import(file, "?dry_run").json("/data/dry_run"), "true");
  EXPECT_EQ(gateway.admin("GET", "links").json("/data/total"), "1");
  const Response result = import(file);
  EXPECT_EQ(foretold.json("/data/rows"), result.json("/data/rows"));
  const std::vector<std::pair<int, std::string>> rows{
      {2, "created"},     {3, "already exists"}, {4, "unchanged"},   {6, "already exists"}, {7, "routed"},
      {8, "invalid url"}, {9, "ambiguous"},      {10, "more cells"}, {11, "UTF-8"},         {12, "never closed"}};
  for (std::size_t i = 0; i < rows.size(); ++i) {
    EXPECT_THAT(result.json(fmt::format("/data/rows/{}", i)),
                AllOf(HasSubstr(fmt::format("\"row\":{}", rows[i].first)), HasSubstr(rows[i].second)));
  }
  EXPECT_EQ(field("taken", "long_url") + field("new", "long_url"), "http://mine.testhttp://a.test");
  import(file, "?dates=dmy");
  EXPECT_EQ(field("when", "created_at"), "1712102400");
  for (const auto& [unusable, cause] :
       Headers{{"", "no header"}, {"a,b\n1,2\n", "no header"}, {std::string{"\xFF\xFEu\0r\0l\0", 8}, "UTF-16"}}) {
    EXPECT_THAT(import(unusable).json("/msg"), HasSubstr(cause));
  }
}

TEST_P(LinkAdmin, AStrayQuoteSwallowsNoRow) {
  const Response result = import(
      "code,url,title\none,http://a.test,\"Big\" sale\ntwo,http://a.test,5\" disk\nsix,http://a.test,\"a, b\"\n"
      "ten,http://a.test,\"open\nend,http://a.test,\"shut\"\n");
  EXPECT_EQ(field("one", "title") + field("two", "title") + field("six", "title"), R"("Big" sale5" diska, b)");
  EXPECT_THAT(result.json("/data/rows/3"), AllOf(HasSubstr(R"("row":5)"), HasSubstr("never closed")));
}

TEST_P(LinkAdmin, ACodeIsNeverChangedSilentlyAndUnusedColumnsAreNamed) {
  const Response result = import(
      "shortCode,shortUrl,url,Notes\n1-Mar,https://s.test/mar1,http://a.test,\n"
      ",https://dub.test/docs/intro,http://a.test,\nabc,https://s.test/in/abc,http://a.test,link\n");
  EXPECT_EQ(result.json("/data/rows/0/error") + result.json("/data/rows/0/short_code"), "code_mismatch1-Mar");
  EXPECT_EQ(result.json("/data/rows/1/error"), "invalid_code");
  EXPECT_EQ(result.json("/data/rows/2/result"), "created");
  EXPECT_EQ(result.json("/data/ignored_columns"), R"(["Notes"])");
  EXPECT_EQ(import("url,notes,comment\nhttp://a.test/h,target,link\n").json("/data/created"), "1");
  EXPECT_TRUE(is_error(create(gateway, "url=http://a.test&title=a%00b"), 400));
}

TEST_P(LinkAdmin, ReuseFindsALinkAmongOthersToTheSameTarget) {
  const std::string kept = shorten(gateway, "url=http://a.test");
  for (int i = 0; i < 60; ++i) {
    gateway.admin("DELETE", "links/" + shorten(gateway, "url=http://a.test"));
    shorten(gateway, fmt::format("url=http://a.test&expires_at={}", 9'000'000'000 + i));
  }
  EXPECT_EQ(shorten(gateway, "url=http://a.test&reuse=1"), kept);
}

TEST_P(LinkAdmin, APrefetchDoesNotUseALinkUp) {
  const std::string code = shorten(gateway, "url=http://a.test&max_visits=1");
  EXPECT_EQ(visit(gateway, code, {{"Sec-Purpose", "prefetch;prerender"}}).status, 403);
  EXPECT_EQ(visit(gateway, code).status, 302);
  EXPECT_THAT(create(gateway, "url=http://a.test&expires_at=0").json("/msg"), HasSubstr("past"));
}

TEST_P(LinkAdmin, ALargeFileGoesInAndOutInBoundedMemory) {
  const std::string file = numbered_links(220'000);
  ASSERT_GT(file.size(), 12 * MiB);
  const std::size_t before = gateway.process().rss();
  EXPECT_THAT(
      import(file).body,
      EndsWith(R"("created":220000,"failed":0,"ignored_columns":[],"ignored_domains":[],"stopped":null,"unchanged":0}})"
               "\n"));
  EXPECT_EQ(occurrences(gateway.admin("GET", "link-export").body, "\n"), 220'001U);
  EXPECT_LT(gateway.process().peak_rss(), before + 12 * MiB);
}

}  // namespace
}  // namespace sluice::test
