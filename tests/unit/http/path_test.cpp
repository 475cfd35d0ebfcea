#include <random>

#include <gtest/gtest.h>

#include "http/request_head.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

std::string normal(std::string_view path, bool merge_slashes = true) {
  Arena arena;
  return std::string{normalise_path(path, merge_slashes, arena).value_or("refused")};
}

TEST(Path, IsDecodedOnceAndResolved) {
  EXPECT_EQ(normal("/a%2Fb/%2e%2E/c%2520"), "/a/c%20");
  EXPECT_EQ(normal("//a///b/."), "/a/b/");
  EXPECT_EQ(normal("//a//./b", false), "//a//b");
  EXPECT_EQ(normal("/.../..a"), "/.../..a");
  for (const char* bad : {"/..", "/a/../../b", "/%", "/%4", "/%zz", "/%00", "/%-1"}) EXPECT_EQ(normal(bad), "refused");
}

TEST(Path, AgreesWithAStackOfSegments) {
  constexpr const char* spellings[] = {"a", "b.", ".", "..", "", "%2e", "%2E%2e", "%61"};
  std::mt19937 random{3};
  for (int round = 0; round < 5000; ++round) {
    std::string path;
    std::vector<std::string> stack;
    bool escapes = false;
    bool is_folder = false;
    for (auto left = 1 + random() % 6; left > 0; --left) {
      const char* spelling = spellings[random() % std::size(spellings)];
      path.append(path.empty() || random() % 4 != 0 ? "/" : "%2f").append(spelling);
      const std::string segment = form_decoded(spelling);
      is_folder = segment.empty() || segment == "." || segment == "..";
      if (!is_folder) stack.push_back(segment);
      escapes = escapes || (segment == ".." && stack.empty());
      if (segment == ".." && !stack.empty()) stack.pop_back();
    }
    std::string expected;
    for (const std::string& segment : stack) expected += '/' + segment;
    ASSERT_EQ(normal(path), escapes ? "refused" : expected + (is_folder ? "/" : "")) << path;
  }
}

}  // namespace
}  // namespace sluice
