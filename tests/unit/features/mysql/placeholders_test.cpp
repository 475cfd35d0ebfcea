#include <random>

#include <gtest/gtest.h>

#include "features/mysql/sql.hpp"

namespace sluice::features::mysql {
namespace {

TEST(Placeholders, AreCountedOnlyOutsideStringsNamesAndComments) {
  const std::vector<std::pair<std::string, std::size_t>> pieces{
      {"?", 1},       {"1--?", 1},   {"/*! ? */", 1}, {"'?'", 0},     {R"('\'?')", 0}, {"'it''s ?'", 0}, {R"("?'")", 0},
      {R"(`?\`)", 0}, {"/*'?*/", 0}, {"/**/", 0},     {"-- ?'\n", 0}, {"#?\"\n", 0},   {"SELECT", 0}};
  std::mt19937 random{7};
  for (int round = 0; round < 20'000; ++round) {
    std::string sql;
    std::size_t wanted = 0;
    for (auto count = random() % 8; count > 0; --count) {
      const auto& [text, marks] = pieces[random() % pieces.size()];
      sql += text + ' ';
      wanted += marks;
    }
    ASSERT_EQ(count_placeholders(sql), wanted) << sql;
    ASSERT_LE(count_placeholders(sql.substr(0, random() % (sql.size() + 1))), wanted) << sql;
  }
}

}  // namespace
}  // namespace sluice::features::mysql
