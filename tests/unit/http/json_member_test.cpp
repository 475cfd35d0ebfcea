#include "pipeline/json_member.hpp"

#include <random>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

namespace sluice {
namespace {

using Json = nlohmann::json;

Json random_value(std::mt19937& random, int depth, bool is_object) {
  const unsigned kind = is_object ? 5 : random() % (depth == 0 ? 4 : 7);
  if (kind < 4)
    return std::array<Json, 4>{nullptr, random() % 2 == 0, static_cast<int>(random() % 99) - 9, "a\"[{:"}[kind];
  Json made = kind == 4 ? Json::array() : Json::object();
  for (unsigned left = random() % 4; left > 0; --left) {
    Json& place = kind == 4 ? made[made.size()] : made[std::string(1, "abc"[random() % 3])];
    place = random_value(random, depth - 1, false);
  }
  return made;
}

TEST(JsonMember, IsWhatAWholeParseFinds) {
  std::mt19937 random{1};
  for (int round = 0; round < 5000; ++round) {
    const Json document = random_value(random, 4, true);
    std::vector<std::string> path(1 + random() % 3);
    const Json* wanted = &document;
    for (std::string& name : path) {
      name = "abc"[random() % 3];
      wanted = wanted && wanted->is_object() && wanted->contains(name) ? &wanted->at(name) : nullptr;
    }
    const std::optional<FoundMember> found = find_json_member(document.dump(), path);
    ASSERT_TRUE(found && !found->is_ambiguous) << document;
    ASSERT_EQ(found->type != JsonMember::Type::missing, wanted != nullptr) << document;
    ASSERT_EQ(found->text, !wanted               ? ""
                           : wanted->is_string() ? wanted->get<std::string>()
                                                 : wanted->dump())
        << document;
  }
}

TEST(JsonMember, ARepeatedKeyIsAmbiguousOnlyWithAnotherValue) {
  const std::vector<std::string> path{"a", "b"};
  const auto is_ambiguous = [&path](const char* text) { return find_json_member(text, path).value().is_ambiguous; };
  EXPECT_FALSE(is_ambiguous(R"({"a":{"b":1,"b":1},"c":1,"c":2})"));
  EXPECT_TRUE(is_ambiguous(R"({"a":{"b":1,"b":2}})"));
  EXPECT_TRUE(is_ambiguous(R"({"a":{"b":1},"a":{}})"));
  EXPECT_TRUE(is_ambiguous(R"({"a":{"b":1},"a":{"b":2}})"));
}

}  // namespace
}  // namespace sluice
