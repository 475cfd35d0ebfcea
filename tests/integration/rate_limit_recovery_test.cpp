// A batch whose reply was lost is sent again as a recovery, which must undo exactly what the batch took.

#include "features/rate_limit/batch.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

using namespace features::rate_limit;

class RateLimitRecovery : public Test {
 protected:
  static Batch::Position add(Batch& batch, Action action, Check check) {
    Check* const only = &check;
    return batch.add(action, {&only, 1});
  }

  static Check reservation(std::string_view key, std::int64_t cost) {
    return {.policy = {.limit = 100, .burst = 100, .window_ms = 3'600'000, .reserves = true}, .key = key, .cost = cost};
  }

  std::string send(const Batch& batch, bool recovers = false) {
    std::vector<std::string> words{"EVAL", std::string{Batch::script().source()}, std::to_string(batch.keys().size())};
    for (std::size_t i = 0; i < batch.keys().size(); ++i) words.emplace_back(batch.keys()[i]);
    words.push_back(batch.argument(recovers));
    return server.command(words).text;
  }

  std::int64_t apply(Action action, Check check) {
    Batch batch{0};
    const Batch::Position position = add(batch, action, check);
    Check* const only = &check;
    Batch::read(send(batch), position, {&only, 1});
    return check.result.used;
  }

  RedisServer server;
};

TEST_F(RateLimitRecovery, MergedRefusedAndRepeatedTakesAreEachUndoneInFull) {
  ASSERT_EQ(apply(Action::take, reservation("spent", 100)), 100);
  ASSERT_EQ(apply(Action::take, reservation("busy", 5)), 5);
  Batch batch{0};
  for (const char* key : {"spent", "busy", "busy", "busy", "quiet"}) add(batch, Action::take, reservation(key, 10));
  batch.seal("journal", 1);
  send(batch);
  ASSERT_EQ(apply(Action::read, reservation("busy", 0)), 35);

  for (int repeat = 0; repeat < 2; ++repeat) {
    send(batch, true);
    EXPECT_EQ(apply(Action::read, reservation("spent", 0)), 100);
    EXPECT_EQ(apply(Action::read, reservation("busy", 0)), 5);
    EXPECT_EQ(apply(Action::read, reservation("quiet", 0)), 0);
  }
}

}  // namespace
}  // namespace sluice::test
