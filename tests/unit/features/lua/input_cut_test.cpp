#include "features/lua/input_cut.hpp"

#include <random>

#include <gtest/gtest.h>

namespace sluice::features::lua {
namespace {

TEST(InputCut, FindsTheFirstMarkHoweverTheInputIsSplit) {
  std::mt19937 random{8};
  const auto text_of = [&random](std::size_t size) {
    std::string text;
    while (text.size() < size) text += "ab"[random() % 2];
    return text;
  };
  for (int round = 0; round < 5000; ++round) {
    const std::string mark = text_of(1 + random() % 5);
    const std::string input = text_of(random() % 30) + mark;
    const std::size_t most = random() % 6;
    std::string given;
    std::size_t consumed = 0, arrived = 0;
    for (bool reached_mark = false; !reached_mark;) {
      InputCut cut{InputCut::Kind::until, most, mark};
      std::optional<InputCut::Place> place;
      while (!(place = cut.find_in(std::string_view{input}.substr(consumed, arrived - consumed)))) {
        ASSERT_LT(arrived, input.size()) << mark << " in " << input;
        arrived = std::min(arrived + 1 + random() % 4, input.size());
      }
      ASSERT_TRUE(most == 0 || place->given <= most);
      given += input.substr(consumed, place->given);
      consumed += place->consumed;
      reached_mark = place->reached_mark;
    }
    ASSERT_EQ(given, input.substr(0, input.find(mark))) << mark << " in " << input;
    ASSERT_EQ(consumed, given.size() + mark.size());
  }
}

}  // namespace
}  // namespace sluice::features::lua
