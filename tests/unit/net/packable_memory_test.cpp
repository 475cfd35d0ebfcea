#include "sluice/net/packable_memory.hpp"

#include <random>
#include <span>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(PackableMemory, ItsContentsAreTheSameAfterEachUnpacking) {
  std::mt19937 random{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat
  PackableMemory memory;
  const std::span bytes{static_cast<char*>(memory.allocate(PackableMemory::capacity - 1)),
                        PackableMemory::capacity - 1};
  EXPECT_EQ(memory.allocate(1), nullptr);
  EXPECT_TRUE(memory.owns(&bytes.back()) && !memory.owns(&random));
  std::string expected(bytes.size(), '\0');
  for (int round = 0; round < 50; ++round) {
    for (int i = 0; i < 200; ++i) {
      const std::size_t at = random() % bytes.size();
      bytes[at] = expected[at] = static_cast<char>(random() % 3);
    }
    memory.pack();
    memory.pack();
    memory.unpack();
    ASSERT_TRUE(std::string_view(bytes.data(), bytes.size()) == expected) << round;
  }
}

}  // namespace
}  // namespace sluice
