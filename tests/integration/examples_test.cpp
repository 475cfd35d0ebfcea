// Runs the files in config/examples/ as they are, but for their ports.

#include <filesystem>

#include "support/harness.hpp"

namespace sluice::test {
namespace {

WholeFile example(const std::string& name) {
  const std::string text = read_file(source_path("config/examples/" + name));
  return {replace_all(replace_all(text, ":8080", ":@PORT@"), ":9000", fmt::format(":{}", free_port()))};
}

TEST(Examples, EachPassesTheCheckWithoutAWarning) {
  for (const auto& entry : std::filesystem::directory_iterator{source_path("config/examples")}) {
    if (entry.path().extension() != ".conf") continue;
    const Outcome outcome = run_sluice({"-tq", "-c", entry.path()});
    EXPECT_EQ(outcome.status, 0) << entry.path();
    EXPECT_EQ(outcome.err, "") << entry.path();
  }
}

TEST(Examples, PerAddressOnTheClockMinute) {
  Gateway gateway{example("limit-per-address.conf")};
  const auto second = [] { return std::time(nullptr) % 60; };
  ASSERT_TRUE(eventually([&] { return second() < 50; }));
  EXPECT_THAT(gateway.statuses("/", 12), AllOf(Contains(200).Times(10), Contains(429).Times(2)));
  const auto earliest = 60 - second();
  EXPECT_THAT(std::stol(gateway.get("/").header("Retry-After")), AllOf(Le(earliest + 1), Ge(60 - second() - 5)));
  EXPECT_EQ(gateway.connect({.from = "127.0.0.2"}).get("/").body, "Hello from the backend.\n");
}

TEST(Examples, SlidingLog) {
  Gateway gateway{example("limit-sliding-log.conf")};
  EXPECT_THAT(gateway.statuses("/", 12), AllOf(Contains(200).Times(10), Contains(429).Times(2)));
  EXPECT_THAT(std::stoi(gateway.get("/").header("Retry-After")), AllOf(Gt(45), Le(60)));
}

TEST(Examples, PerUser) {
  Gateway gateway{example("limit-per-user.conf")};
  EXPECT_THAT(gateway.statuses("/?user=ann", 4), ElementsAre(200, 200, 200, 429));
  EXPECT_EQ(gateway.get("/?user=bob").header("RateLimit-Policy"), R"("user";q=3;w=10)");
}

TEST(Examples, ABucketPerProductInTheBody) {
  Gateway gateway{example("limit-per-product.conf")};
  HttpClient client = gateway.connect();
  const auto order = [&](std::string_view id) {
    return client.post("/", fmt::format(R"({{"seckillGoodId":{}}})", id), {{"Content-Type", "application/json"}});
  };
  int passed = 0;
  while (passed < 900 && order("1157197244718385152").status == 200) ++passed;
  EXPECT_THAT(passed, AllOf(Ge(20), Lt(900)));
  EXPECT_EQ(order("1157197244718385153").header("X-RateLimit-Remaining"), "19");
  EXPECT_TRUE(eventually([&] { return order("1157197244718385152").status == 200; }));
  EXPECT_TRUE(is_error(gateway.post("/", "{}"), 403));
}

TEST(Examples, LocalLimitsNeedNoRedis) {
  Gateway gateway{example("limit-local.conf")};
  EXPECT_THAT(gateway.statuses("/api/create", 12), Contains(200).Times(10));
  EXPECT_THAT(gateway.statuses("/abc123", 102), Contains(200).Times(100));
  EXPECT_THAT(gateway.process().children(), IsEmpty());
}

}  // namespace
}  // namespace sluice::test
