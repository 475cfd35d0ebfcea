#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "features/sub_filter/replacer.hpp"

namespace sluice::features::sub_filter {
namespace {

std::string replaced_plainly(std::string_view text, std::vector<Substitution> rules, bool once) {
  std::string result;
  while (!text.empty()) {
    const auto rule = std::ranges::find_if(
        rules, [text](const Substitution& one) { return starts_with_ignoring_case(text, one.sought); });
    result += rule == rules.end() ? text.substr(0, 1) : rule->replacement;
    text.remove_prefix(rule == rules.end() ? 1 : rule->sought.size());
    if (once && rule != rules.end()) rules.erase(rule);
  }
  return result;
}

TEST(Replacer, GivesTheSameResultHoweverTheBodyIsSplit) {
  std::minstd_rand random{16};
  const auto word = [&random](std::size_t size) {
    std::string text(size, ' ');
    for (char& c : text) c = "abAB-"[random() % 5];
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::string first = word(1 + random() % 4);
    const std::string second = word(1 + random() % 4);
    const std::string body = word(random() % 60);
    const std::vector<Substitution> rules{{first, "<ab>"}, {second, ""}};
    const bool once = random() % 2 == 0;

    Replacer replacer{rules, once};
    std::string result;
    for (std::size_t at = 0, size = 0; at <= body.size(); at += size) {
      size = random() % 6;
      const std::string piece = body.substr(at, size);
      replacer.feed(piece, at + size > body.size());
      while (replacer.take(result, result.size() + 1 + random() % 8)) {
      }
    }
    ASSERT_EQ(result, replaced_plainly(body, rules, once)) << body << ' ' << first << ' ' << second;
  }
}

}  // namespace
}  // namespace sluice::features::sub_filter
