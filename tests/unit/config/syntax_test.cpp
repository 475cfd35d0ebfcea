#include <random>

#include <gmock/gmock.h>

#include "config/tokenizer.hpp"

namespace sluice {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> words(std::string_view text) {
  Tokenizer tokenizer{text, "file"};
  std::vector<std::string> found;
  for (Token token = tokenizer.next(); token.kind != Token::Kind::end; token = tokenizer.next())
    found.push_back(token.text);
  return found;
}

Argument argument(std::string text, std::vector<Argument::Expansion> expansions = {}) {
  static const Directive directive{.name = "setting"};
  return {directive, {}, std::move(text), std::move(expansions)};
}

TEST(Tokenizer, FollowsNginx) {
  EXPECT_THAT(words("a b;c{d#e # comment\n}"), ElementsAre("a", "b", ";", "c", "{", "d#e", "}"));
  EXPECT_THAT(words(R"(${a}b "x;\"y" 'z\n' \.php$ "";)"), ElementsAre("${a}b", "x;\"y", "z\n", "\\.php$", "", ";"));
  EXPECT_THAT(words("\xEF\xBB\xBF"
                    "a \"b\r\nc\";\r\n"),
              ElementsAre("a", "b\nc", ";"));
  EXPECT_THAT([] { words("\n\na \"b;\n\n"); }, testing::ThrowsMessage<ConfigError>(HasSubstr("file:3: ")));
}

TEST(Tokenizer, AnyTextSurvivesQuoting) {
  constexpr std::string_view alphabet = "an \t\n;{}#$'\"\\\xff";
  std::mt19937 random{4};
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> expected(random() % 4);
    std::string text;
    for (std::string& word : expected) {
      const char quote = "'\""[random() % 2];
      text += quote;
      for (auto left = random() % 8; left > 0; --left) {
        word += alphabet[random() % alphabet.size()];
        if (word.back() == quote || word.back() == '\\') text += '\\';
        text += word.back();
      }
      text.append(1, quote).append(random() % 2 == 0 ? "\r\n" : " # ';\n");
    }
    ASSERT_EQ(words(text), expected) << text;
  }
}

TEST(Argument, ReadsTimesAndSizes) {
  EXPECT_EQ(argument("90").duration(), Duration{90'000});
  EXPECT_EQ(argument("1h 30m5ms").duration(), Duration{5'400'005});
  EXPECT_EQ(argument("2G").size(), 2ULL << 30);
  for (const char* bad : {"", "s", "-1s", "1.5s", "1x", "11y", "99999999999999999999"}) {
    EXPECT_THROW(argument(bad).duration(), ConfigError) << bad;
  }
  for (const char* bad : {"", "k", "1kb", "1_", "9999999999999g"})
    EXPECT_THROW(argument(bad).size(), ConfigError) << bad;
}

TEST(Argument, NoSliceShowsASecret) {
  const Argument word = argument("a=SECRET/b", {{2, 6, "${env:x}"}});
  EXPECT_EQ(word.shown(), "a=${env:x}/b");
  for (std::size_t offset = 0; offset <= word.text().size(); ++offset) {
    for (std::size_t size = 0; size <= word.text().size(); ++size) {
      EXPECT_EQ(word.slice(offset, size).shown().find_first_of("SECRT"), std::string::npos);
    }
  }
}

TEST(Suggestion, IsTheNearestNameIfAnyIsNear) {
  EXPECT_THAT(suggestion("proxy_pas", {"proxy_set", "proxy_pass", "pid"}), HasSubstr("\"proxy_pass\""));
  EXPECT_EQ(suggestion("fastcgi", {"proxy_pass", "pid"}), "");
}

}  // namespace
}  // namespace sluice
