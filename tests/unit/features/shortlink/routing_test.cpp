#include "features/shortlink/routing.hpp"

#include <random>

#include <gtest/gtest.h>

#include "features/shortlink/csv_dates.hpp"
#include "features/shortlink/link.hpp"
#include "features/shortlink/user_agent.hpp"

namespace sluice::features::shortlink {
namespace {

TEST(LinkRouting, TheFirstLanguageIsTheOneRankedHighest) {
  EXPECT_EQ(first_language("de-CH, en;q=0.9"), "de-CH");
  EXPECT_EQ(first_language("en;q=0.2, fr ; Q=0.8, *"), "fr");
  EXPECT_EQ(first_language("en;q=0,,"), "");
}

TEST(LinkRouting, EachVariantGetsExactlyItsShareOfAllDraws) {
  std::mt19937 random{20};
  for (int round = 0; round < 200; ++round) {
    std::vector<Variant> variants(1 + random() % 6);
    std::int64_t total = 0;
    for (Variant& variant : variants) total += variant.weight = static_cast<std::int64_t>(random() % 9);
    std::vector<std::int64_t> drawn(variants.size());
    for (std::int64_t draw = 0; draw < total; ++draw) ++drawn[&draw_variant(variants, draw + 1000) - variants.data()];
    for (std::size_t i = 0; i < variants.size(); ++i) ASSERT_EQ(drawn[i], variants[i].weight);
  }
}

TEST(LinkRouting, AppsAndUnusualBrowsersArePeople) {
  const std::string phone =
      "Mozilla/5.0 (Linux; Android 14; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0 Mobile ";
  for (const std::string& person :
       {phone + "Telegram-Android/11.2 (Google Pixel 8; Android 14; SDK 34; HIGH)", phone + "DuckDuckGo/5",
        phone + "(Ecosia android@126.0)", std::string{"okhttp/4.12.0"},
        std::string{"Shop/12 CFNetwork/1496.0.7 Darwin/23.5.0"}}) {
    EXPECT_FALSE(is_bot(person)) << person;
  }
  EXPECT_TRUE(is_bot("TelegramBot (like TwitterBot)"));
  EXPECT_TRUE(read_user_agent(phone).device.is("android"));
  EXPECT_FALSE(read_user_agent(phone).device.is("linux"));
}

TEST(LinkFormat, IsFormatOneUnlessALinkNeedsMore) {
  Link link{"abc", "0123456789abcdef", "http://a.test"};
  EXPECT_EQ(link.encode(), R"(0123456789abcdef{"url":"http://a.test"})");
  link.password_hash = "hash";
  link.rules = {{.countries = {"SE"}, .url = "http://b.test"}};
  EXPECT_NE(link.encode().find(R"("format":2)"), std::string::npos);
  EXPECT_EQ(link.encode().find(R"("url":"http://a.test")"), std::string::npos);
  EXPECT_EQ(Link::decode("abc", link.encode()).value_or(Link{}).encode(), link.encode());
}

TEST(LinkDates, OnlyThoseThatNameNoZoneAreInTheGivenOne) {
  const DateStyle new_york = read_date_style("", "America/New_York");
  for (const char* text :
       {"2024-03-25 06:30", "3/25/2024 6:30 AM", "2024-03-25T10:30:00Z", "2024-03-25 13:30:00 +0300", "1711362600"})
    EXPECT_EQ(read_date(text, new_york), 1'711'362'600) << text;
}

}  // namespace
}  // namespace sluice::features::shortlink
