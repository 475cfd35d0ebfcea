#include "sluice/http/conditions.hpp"

#include <random>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(Ranges, NoFieldReachesOutsideTheFileOrCostsMoreThanIt) {
  const std::vector<std::string> pieces{
      "0", "1", "7", "99", "-", "-", ",", " ", "18446744073709551615", "99999999999999999999", "x"};
  std::mt19937 random{3};
  int served = 0;
  for (int round = 0; round < 100'000; ++round) {
    std::string field = "bytes=";
    for (auto count = random() % 8; count > 0; --count) field += pieces[random() % pieces.size()];
    const std::uint64_t size = random() % 120;
    std::uint64_t total = 0;
    for (const ByteRange& range : parse_ranges(field, size).value_or(std::vector<ByteRange>{})) {
      ASSERT_TRUE(range.size > 0 && range.first < size && range.size <= size - range.first) << field << " of " << size;
      total += range.size;
      ++served;
    }
    ASSERT_LE(total, size) << field;
  }
  EXPECT_GT(served, 1000);
}

}  // namespace
}  // namespace sluice
