#include <random>

#include <gtest/gtest.h>

#include "features/shortlink/permutation.hpp"

namespace sluice::features::shortlink {
namespace {

TEST(CodeNumber, IsTheNumberThatTheCodeWasMadeFrom) {
  const Permutation permutation{"a key"};
  std::mt19937_64 random{1};
  for (int round = 0; round < 2000; ++round) {
    const std::uint64_t number = random() >> (8 + round % 50);
    ASSERT_EQ(permutation.number(permutation.code(number)), number);
    ASSERT_EQ(sequential_number(sequential_code(number)), number);
  }
  for (const char* chosen : {"abc", "my-secret", "0000001"}) EXPECT_FALSE(sequential_number(chosen)) << chosen;
}

}  // namespace
}  // namespace sluice::features::shortlink
