#include <gtest/gtest.h>

#include "features/mysql/sql.hpp"

namespace sluice::features::mysql {
namespace {

TEST(Sql, ItsFirstWordSaysWhetherItWrites) {
  EXPECT_EQ(effect_of("-- update\n SELECT 'delete()'"), Effect::reads);
  EXPECT_EQ(effect_of("/* select */ Update t SET a = 1"), Effect::writes);
  EXPECT_EQ(effect_of("WITH a AS (SELECT 1) DELETE FROM t"), Effect::unknown);
  EXPECT_EQ(effect_of("SELECT bump()"), Effect::calls_functions);
  EXPECT_EQ(effect_of("CALL p()"), Effect::unknown);
}

TEST(Sql, OnlyAStarThatStandsForColumnsLeavesThemUnnamed) {
  for (const char* sql : {"SELECT * FROM t", "SELECT t.*, 1 FROM t", "DELETE FROM t RETURNING *"})
    EXPECT_TRUE(has_unnamed_columns(sql)) << sql;
  for (const char* sql : {"SELECT COUNT(*) FROM t", "SELECT a * b, '* FROM' FROM t"})
    EXPECT_FALSE(has_unnamed_columns(sql)) << sql;
}

}  // namespace
}  // namespace sluice::features::mysql
