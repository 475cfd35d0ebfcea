// Tests the parts of short links that need no Redis.

#include <random>
#include <set>

#include <gmock/gmock.h>

#include "features/shortlink/csv_dates.hpp"
#include "features/shortlink/csv_reader.hpp"
#include "features/shortlink/link.hpp"
#include "features/shortlink/permutation.hpp"
#include "features/shortlink/target_url.hpp"
#include "features/shortlink/user_agent.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

using namespace testing;

TEST(Target, WhatIsValidIsKept) {
  for (const char* url :
       {"HTTP://Example.COM", "http://a.test:8080/a%2fb?x[]=1|2&y={}#z%", "https://[2001:db8::1]:443/",
        "http://192.0.2.1/", "http://user:p%40ss@a.test./", "http://a_b.test/../x?"}) {
    EXPECT_EQ(normalise_target(url), url);
  }
  EXPECT_EQ(normalise_target("http://faß.test/a b\"<\\"), "http://xn--fa-hia.test/a%20b%22%3C%5C");
}

TEST(Target, WhatABrowserRefusesOrReadsOtherwiseIsRefused) {
  for (const char* url : {"",
                          "a.test",
                          "//a.test",
                          "http:/a.test",
                          "ftp://a.test",
                          "http://",
                          "http:///a",
                          "http://u@/",
                          "http://a b/",
                          "http://a.test\\@b.test",
                          "http://a%2fb/",
                          "http://a.test:65536",
                          "http://a.test:8x",
                          "http://0x7f.1/",
                          "http://1.2.3.256",
                          "http://a.09",
                          "http://[::1",
                          "http://[1.2.3.4]",
                          "http://a..b",
                          "http://a.test/\t",
                          "http://a\xff.test",
                          "http://a\uff0fb.test"}) {
    EXPECT_EQ(normalise_target(url), std::nullopt) << url;
  }
}

TEST(Target, AnyResultIsPrintableAsciiAndStaysAsItIs) {
  const std::vector<std::string> pieces{"a",  "test", ".", ".", "/", "/", "@",  ":", "80", "%",
                                        "41", "é",    "?", "#", "[", "]", "\\", " ", "\r"};
  std::mt19937 random{5};
  int accepted = 0;
  for (int round = 0; round < 50'000; ++round) {
    std::string url = "http://";
    for (auto count = random() % 9; count > 0; --count) url += pieces[random() % pieces.size()];
    const std::optional<std::string> target = normalise_target(url);
    if (!target) continue;
    ++accepted;
    ASSERT_TRUE(std::ranges::all_of(*target, [](char c) { return c > ' ' && c < 127; })) << url;
    ASSERT_EQ(normalise_target(*target), target) << url;
  }
  EXPECT_GT(accepted, 2000);
}

TEST(Codes, NeverCollideAndGrowOnlyWhenTheyMust) {
  const Permutation permutation{"key"};
  constexpr std::uint64_t six_characters = 56'800'235'584;
  std::set<std::string> codes;
  for (std::uint64_t n = 0; n < 30'000; ++n) {
    for (const std::uint64_t number : {n, six_characters - 1 - n, six_characters + n}) {
      const std::string code = permutation.code(number);
      ASSERT_EQ(code.size(), number < six_characters ? 6U : 7U);
      ASSERT_TRUE(codes.insert(code).second) << number;
    }
  }
  EXPECT_NE(Permutation{"other key"}.code(1), permutation.code(1));
  EXPECT_EQ(sequential_code(62 + 36), "00001A");
}

TEST(Bots, AreToldFromPeople) {
  for (const char* person :
       {"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 "
        "Safari/537.36 Edg/126.0.0.0",
        "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148 "
        "[FBAN/FBIOS;FBAV/470.0]",
        "Mozilla/5.0 (Linux; Android 13; CUBOT NOTE 21; wv) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0 Mobile "
        "Safari/537.36 MicroMessenger/8.0",
        "Mozilla/5.0 (Android 14; Mobile; rv:128.0) Gecko/128.0 Firefox/128.0",
        "Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.1; Trident/6.0)",
        "Opera/9.80 (Android; Opera Mini/36.2; U; en) Presto/2.12.423 Version/12.16", "curl/7.88.1"}) {
    EXPECT_FALSE(is_bot(person)) << person;
  }
  for (const char* bot :
       {"", "WhatsApp/2.23.20.0", "python-requests/2.31",
        "Mozilla/5.0 (compatible; Discordbot/2.0; +https://discordapp.com)",
        "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) HeadlessChrome/126.0 Safari/537.36"}) {
    EXPECT_TRUE(is_bot(bot)) << bot;
  }
}

TEST(Dates, EverySpellingOfOneMomentIsThatMoment) {
  for (const char* text : {"1711362600",
                           "1711362600000",
                           "45376.4375",
                           "2024-03-25T10:30:00Z",
                           "2024-03-25 12:30:00.5+02:00",
                           "2024-03-25T10:30",
                           "2024/3/25 10:30:00",
                           "25/03/2024 10:30",
                           "03/25/24 10:30 AM",
                           "25.3.2024, 10:30:00",
                           "March 25, 2024 at 10:30 am",
                           "25 Mar 2024 10:30",
                           "25-Mar-24 10:30",
                           "Mon, 25 Mar 2024 10:30:00 GMT",
                           "2024-03-25 05:30:00 -0500",
                           "2024-03-25 10:30:00.123",
                           "3/25/2024 10:30:00\u202FAM",
                           "45376,4375",
                           "25 Mar 24 10:30",
                           "202403251030"}) {
    EXPECT_NO_THROW(EXPECT_EQ(read_date(text, {DateOrder::unknown}), 1'711'362'600) << text) << text;
  }
  constexpr std::int64_t today = 1'750'000'000;
  EXPECT_EQ(read_date("24/01/31", {DateOrder::unknown}, today), read_date("31/01/24", {DateOrder::unknown}, today));
  EXPECT_EQ(read_date("24/01/15", {DateOrder::year_first}), read_date("2024-01-15", {DateOrder::unknown}));
  EXPECT_THROW(read_date("2031-01-24", {DateOrder::unknown}, today), BadInput);
  EXPECT_EQ(read_date("03/03/2024", {DateOrder::unknown}), read_date("20240303", {DateOrder::unknown}));
  EXPECT_EQ(read_date("03/04/2024", {DateOrder::month_first}), read_date("04.03.2024", {DateOrder::unknown}));
  for (const char* text :
       {"03/04/2024", "3-4-24", "24/01/15", "31/02/2024", "2024-13-01", "yesterday", "7", "2024-03-25 10:30 CET",
        "42 Mar 2 :130", "2024-03-28T13:30:00-0x", "12 Mar 2024 1:30- PM", "2024-03-25 10:30:"}) {
    EXPECT_THROW(read_date(text, {DateOrder::unknown}), BadInput) << text;
  }
}

TEST(Csv, WhatIsWrittenReadsBackWhereverItIsSplit) {
  std::mt19937 random{9};
  const auto cell = [&random] {
    std::string text = "x";
    for (auto count = random() % 5; count > 0; --count) text.insert(text.begin(), "='\",;\n\r\ta-"[random() % 10]);
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::vector<CsvReader::Row> rows{{cell(), cell()}, {cell(), cell()}};
    std::string file;
    for (const CsvReader::Row& row : rows) append_csv_row(file, {row[0], row[1]});
    const std::size_t at = 1 + random() % (file.size() - 1);
    CsvReader reader{','};
    std::vector<CsvReader::Row> read;
    for (const std::string& piece : {file.substr(0, at), file.substr(at), std::string{}}) {
      for (const CsvReader::Row& row : reader.feed(piece))
        read.push_back({std::string{without_formula_guard(row.at(0))}, std::string{without_formula_guard(row.at(1))}});
    }
    ASSERT_EQ(read, rows) << file;
  }
}

TEST(StoredLinks, OfFormat1AreRead) {
  const std::string stored =
      R"(0123456789abcdef{"url":"http://a.test","created":1700000000000001,"title":"T","tags":["x","y"],)"
      R"("starts_at":1,"expires_at":2,"max_visits":3,"status":301,"forward_query":false})";
  EXPECT_EQ(Link::decode("abc", stored).value().encode(), stored);
  EXPECT_EQ(Link::decode("abc", stored).value().index_entry(), "001700000000000001abc");
  EXPECT_EQ(Link::decode("abc", "junk"), std::nullopt);
}

}  // namespace
}  // namespace sluice::features::shortlink
