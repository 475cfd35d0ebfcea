#include "features/lua/receive_pattern.hpp"

#include <random>

#include <gtest/gtest.h>

namespace sluice::features::lua {
namespace {

TEST(ReceivePattern, FindsTheFirstDelimiterHoweverTheInputIsSplit) {
  std::mt19937 random{8};
  const auto text_of = [&random](std::size_t size) {
    std::string text;
    while (text.size() < size) text += "ab"[random() % 2];
    return text;
  };
  for (int round = 0; round < 5000; ++round) {
    const std::string delimiter = text_of(1 + random() % 5);
    const std::string input = text_of(random() % 30) + delimiter;
    const std::size_t most = random() % 6;
    std::string length;
    std::size_t consumed = 0, arrived = 0;
    for (bool reached_delimiter = false; !reached_delimiter;) {
      ReceivePattern pattern{ReceivePattern::Kind::until, most, delimiter};
      std::optional<ReceivePattern::Match> match;
      while (!(match = pattern.find_in(std::string_view{input}.substr(consumed, arrived - consumed)))) {
        ASSERT_LT(arrived, input.size()) << delimiter << " in " << input;
        arrived = std::min(arrived + 1 + random() % 4, input.size());
      }
      ASSERT_TRUE(most == 0 || match->length <= most);
      length += input.substr(consumed, match->length);
      consumed += match->consumed;
      reached_delimiter = match->reached_delimiter;
    }
    ASSERT_EQ(length, input.substr(0, input.find(delimiter))) << delimiter << " in " << input;
    ASSERT_EQ(consumed, length.size() + delimiter.size());
  }
}

}  // namespace
}  // namespace sluice::features::lua
