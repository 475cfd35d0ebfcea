// These tests compare both stores with a reference model, on a clock that the test sets.

#include <deque>
#include <numeric>
#include <random>

#include "features/rate_limit/batch.hpp"
#include "features/rate_limit/local_store.hpp"
#include "support/harness.hpp"

namespace sluice::test {
namespace {

using namespace features::rate_limit;
using Time = std::int64_t;

// Recomputes the usage from the list of admitted requests, in integer arithmetic.
class Model {
 public:
  explicit Model(const Policy& policy) : policy_(policy) {}

  void admit(Time now, std::int64_t cost) {
    if (cost > 0) hits_.push_back({now, cost});
  }
  void release_oldest() { hits_.erase(hits_.begin()); }
  bool fits(Time now, std::int64_t cost) const { return cost == 0 || used(now) + cost <= policy_.burst; }

  std::int64_t used(Time now) const {
    const Time window = policy_.window_ms;
    const Time tick = now - now % window;
    switch (policy_.algorithm) {
      case Algorithm::fixed_window: {
        Time opened = 0;
        for (const Hit& hit : hits_) opened = hit.time >= opened + window ? hit.time : opened;
        return now < opened + window ? since(opened) : 0;
      }
      case Algorithm::clock_window: return since(tick);
      case Algorithm::sliding_log: return since(now - window + 1);
      case Algorithm::sliding_window:
        return since(tick) + ((since(tick - window) - since(tick)) * (tick + window - now) + window - 1) / window;
      case Algorithm::token_bucket: {
        // The bucket's deficit is the largest amount by which usage exceeded the refill in any period ending now.
        std::int64_t lack = 0;
        std::int64_t total = 0;
        for (auto hit = hits_.rbegin(); hit != hits_.rend(); ++hit) {
          total += hit->cost;
          lack = std::max(lack, total * window - (now - hit->time) * policy_.limit);
        }
        return (lack + window - 1) / window;
      }
      default: return since(0);
    }
  }

 private:
  struct Hit {
    Time time;
    std::int64_t cost;
  };

  std::int64_t since(Time start) const {
    return std::accumulate(hits_.begin(), hits_.end(), std::int64_t{0}, [start](std::int64_t sum, const Hit& hit) {
      return sum + (hit.time >= start ? hit.cost : 0);
    });
  }

  Policy policy_;
  std::vector<Hit> hits_;
};

// Gives the real script the test's clock, for TIME and for expiry alike.
constexpr std::string_view clock_shim = R"(
local real, moment = redis.call, ARGV[2] + 0
for _, key in ipairs(KEYS) do
  if (real("GET", key .. ":expires") or math.huge) + 0 <= moment then real("DEL", key, key .. ":expires") end
end
local redis = { call = function(command, ...)
  if command == "TIME" then return { math.floor(moment / 1000), moment % 1000 * 1000 } end
  if command == "PEXPIRE" then return real("SET", ... .. ":expires", moment + select(2, ...)) end
  if command == "SET" and select(3, ...) == "PX" then
    real("SET", ... .. ":expires", moment + select(4, ...))
    return real("SET", ..., (select(2, ...)))
  end
  return real(command, ...)
end }
--)";

class RateLimitModel : public TestWithParam<Algorithm> {
 protected:
  // Sends all requests in one script call. Each element holds one request's checks.
  void in_redis(Action action, std::vector<std::vector<Check>>& requests) {
    Batch batch{now};
    std::vector<std::pair<Batch::Position, std::vector<Check*>>> callers(requests.size());
    for (std::size_t i = 0; i < requests.size(); ++i) {
      for (Check& check : requests[i]) callers[i].second.push_back(&check);
      callers[i].first = batch.add(action, callers[i].second);
    }
    std::vector<std::string> words{"EVALSHA", digest, std::to_string(batch.keys().size())};
    for (std::size_t i = 0; i < batch.keys().size(); ++i) words.emplace_back(batch.keys()[i]);
    words.insert(words.end(), {batch.argument(), std::to_string(now)});
    const std::string reply = client.command(words).text;
    ASSERT_EQ(reply.size(), batch.reply_size());
    for (const auto& [position, checks] : callers) Batch::read(reply, position, checks);
  }

  // Applies the action to both stores, and returns the check from Redis and the check from the local store.
  std::array<Check, 2> on_both(Action action, Check in_script, Check in_memory) {
    std::vector<std::vector<Check>> requests{{in_script}};
    in_redis(action, requests);
    stores[0].apply(action, in_memory, now);
    return {requests[0][0], in_memory};
  }

  Policy random_policy(Algorithm algorithm) {
    const auto limit = static_cast<std::int64_t>(1 + random() % 12);
    const bool is_bucket = algorithm == Algorithm::token_bucket;
    const Time window = algorithm == Algorithm::concurrency ? 1'000'000'000 : static_cast<Time>(100 + random() % 3000);
    return {algorithm, limit, is_bucket ? static_cast<std::int64_t>(1 + random() % 20) : limit, window};
  }

  void pass_time() { now += static_cast<Time>(random() % 20 == 0 ? random() % 5000 : random() % 2 * (random() % 300)); }
  std::int64_t random_cost() { return random() % 3 == 0 ? static_cast<std::int64_t>(random() % 5) : 1; }

  std::string_view new_lease() {
    return GetParam() == Algorithm::concurrency ? leases.emplace_back(fmt::format("g-{}", leases.size()))
                                                : std::string_view{};
  }

  RedisServer server;
  RedisClient client = server.client();
  std::string digest = client.command({"SCRIPT", "LOAD", std::string{clock_shim} + Batch::script().source()}).text;
  LocalStore stores[2] = {{1 << 20, false}, {1 << 20, false}};
  std::deque<std::string> leases;
  std::mt19937 random{7};
  Time now = 1'800'000'000'123;
};

void expect_as_modelled(const Check& check, const Model& model, Time now, bool fitted, bool taken) {
  const CheckResult& result = check.result;
  ASSERT_EQ(result.taken, taken);
  ASSERT_EQ(result.used, model.used(now));
  ASSERT_EQ(result.retry_after_ms == 0, fitted);
  if (check.policy.algorithm == Algorithm::concurrency) return;
  ASSERT_EQ(model.used(now + result.reset_ms), 0);
  if (fitted || check.cost > check.policy.burst) return;
  ASSERT_TRUE(model.fits(now + result.retry_after_ms, check.cost)) << "waiting that long is enough";
  ASSERT_FALSE(model.fits(now + result.retry_after_ms - 1, check.cost)) << "and no less would be";
}

TEST_P(RateLimitModel, BothStoresAgreeWithItOverRandomArrivals) {
  for (int round = 0; round < 12; ++round) {
    const std::string keys[] = {fmt::format("first{}", round), fmt::format("second{}", round)};
    const Policy policies[] = {random_policy(GetParam()), random_policy(static_cast<Algorithm>(1 + round % 5))};
    Model models[] = {Model{policies[0]}, Model{policies[1]}};
    std::deque<std::array<Check, 2>> held;
    for (int step = 0; step < 150; ++step) {
      SCOPED_TRACE(fmt::format("round {}, step {}", round, step));
      pass_time();
      for (; GetParam() == Algorithm::concurrency && !held.empty() && random() % 3 != 0; held.pop_front()) {
        held[0][1].detail = held[0][1].result.receipt;
        on_both(Action::refund, held[0][0], held[0][1]);
        models[0].release_oldest();
      }

      // Several identical requests arrive at once, and the batch merges them into one action.
      std::vector<Check> pattern{{policies[0], keys[0], random_cost()}};
      if (round % 2 == 1) pattern.push_back({policies[1], keys[1], random_cost(), 0, {}, round % 4 == 3});
      std::vector<std::vector<Check>> scripted(1 + random() % 4, pattern);
      for (auto& checks : scripted) checks[0].lease = new_lease();
      in_redis(Action::take, scripted);

      for (const std::vector<Check>& from_script : scripted) {
        std::vector<Check> local = pattern;
        std::vector<LocalCheck> located;
        std::array<bool, 2> fits{};
        bool granted = true;
        for (std::size_t z = 0; z < local.size(); ++z) {
          located.push_back({&stores[z], &local[z]});
          fits[z] = models[z].fits(now, local[z].cost);
          granted = granted && (fits[z] || local[z].shadow);
        }
        LocalStore::take(located, now);
        for (std::size_t z = 0; z < local.size(); ++z) {
          if (granted && fits[z]) models[z].admit(now, local[z].cost);
          ASSERT_NO_FATAL_FAILURE(expect_as_modelled(local[z], models[z], now, fits[z], granted && fits[z])) << "local";
          ASSERT_NO_FATAL_FAILURE(expect_as_modelled(from_script[z], models[z], now, fits[z], granted && fits[z]))
              << "Redis";
        }
        if (granted && local[0].cost > 0) held.push_back({from_script[0], local[0]});
      }
    }
  }
}

TEST_P(RateLimitModel, TheStoresAgreeThroughRefundsOverridesResetsAndNewRates) {
  for (int round = 0; round < 10; ++round) {
    const std::string key = fmt::format("key{}", round);
    Policy policy = random_policy(GetParam());
    for (int step = 0; step < 200; ++step) {
      SCOPED_TRACE(fmt::format("round {}, step {}", round, step));
      pass_time();
      Check check{policy, key, 1 + random_cost(), 0, new_lease()};
      constexpr Action rare[] = {Action::add, Action::read, Action::set_limit, Action::reset};
      Action action = random() % 6 == 0 ? rare[random() % 4] : Action::take;
      if (action == Action::set_limit) {
        check.cost = static_cast<std::int64_t>(random() % 30);
        check.detail = static_cast<Time>(1 + random() % 4000);
      }
      std::array<Check, 2> checks = on_both(action, check, check);
      if (action == Action::take && checks[0].result.taken && checks[1].result.taken && random() % 3 == 0) {
        now += static_cast<Time>(random() % 30);
        for (Check& taken : checks) taken.detail = taken.result.receipt;
        checks = on_both(Action::refund, checks[0], checks[1]);
      }
      const auto visible = [](const CheckResult& r) { return std::tuple{r.quota, r.used, r.retry_after_ms, r.taken}; };
      ASSERT_EQ(visible(checks[0].result), visible(checks[1].result)) << static_cast<int>(action);
      if (random() % 40 != 0) continue;
      // This simulates a reload. The read acts as a request, without which a key keeps the old rate's lifetime.
      policy = random_policy(GetParam());
      on_both(Action::read, {policy, key}, {policy, key});
    }
  }
}

class SettlingModel : public RateLimitModel {};

TEST_P(SettlingModel, TheStoresAgreeThroughSettlementsBansDelaysAndChangesOfPlan) {
  for (int round = 0; round < 8; ++round) {
    const std::string key = fmt::format("key{}", round);
    Policy policy = random_policy(GetParam());
    policy.is_variable = policy.reserves = true;
    policy.ban_ms = round % 4 == 1 ? 700 : 0;
    policy.delay_ms = round % 4 == 2 && GetParam() != Algorithm::sliding_window ? 900 : 0;
    std::deque<std::array<Check, 2>> running;
    for (int step = 0; step < 250; ++step) {
      SCOPED_TRACE(fmt::format("round {}, step {}", round, step));
      pass_time();
      if (random() % 30 == 0) policy.limit = policy.burst = static_cast<std::int64_t>(1 + random() % 12);
      std::array<Check, 2> checks{Check{policy, key, random_cost()}, Check{}};
      if (running.empty() || random() % 2 == 0) {
        checks = on_both(Action::take, checks[0], checks[0]);
        if (checks[0].result.taken) running.push_back(checks);
      } else {
        checks = running.front();
        running.pop_front();
        const auto real_cost = static_cast<std::int64_t>(random() % 4 == 0 ? random() % 30 : random() % 3);
        for (Check& check : checks)
          std::tie(check.detail, check.real_cost) = std::pair{check.result.receipt, real_cost};
        checks = on_both(Action::settle, checks[0], checks[1]);
      }
      const auto visible = [](const CheckResult& r) {
        return std::tuple{r.used, r.taken, r.delay_ms, r.taken ? 0 : r.retry_after_ms};
      };
      if (checks[0].real_cost == 0 && checks[0].detail == 0) {
        ASSERT_EQ(visible(checks[0].result), visible(checks[1].result));
      }
      ASSERT_EQ(checks[0].result.used, checks[1].result.used);
    }
  }
}

// The C library says which local day or month a moment is in, independently of the calendar under test.
int local_period(Time now, std::int64_t window_ms) {
  const std::time_t seconds = now / 1000;
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return window_ms == month_ms ? parts.tm_year * 12 + parts.tm_mon
                               : static_cast<int>((seconds + parts.tm_gmtoff) / 86'400);
}

// Each period starts with what the last one overdrew, less one limit for each period that has passed.
struct CalendarModel {
  void advance(int to, std::int64_t limit) {
    for (; period < to; ++period) {
      used = debt;
      debt = std::max<std::int64_t>(0, used - limit);
    }
    if (used <= limit) debt = 0;
  }
  void settle(std::int64_t change, std::int64_t limit) {
    used += change;
    debt = std::max<std::int64_t>(
        0, debt + (change < 0 ? change : std::min(change, std::max<std::int64_t>(0, used - limit))));
  }

  int period;
  std::int64_t used = 0;
  std::int64_t debt = 0;
};

class CalendarQuota : public RateLimitModel {};

TEST_F(CalendarQuota, BothStoresFollowMonthEndsDaylightSavingDebtsAndPlans) {
  for (const char* zone : {"UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"}) {
    setenv("TZ", zone, 1);
    tzset();
    for (const std::int64_t window_ms : {day_ms, month_ms}) {
      const std::string key = fmt::format("{}{}", zone, window_ms);
      Policy policy{Algorithm::calendar_window, 20, 20, window_ms, 0, 0, Calendar{zone}, true, true};
      now = 1'800'000'000'000;
      CalendarModel model{local_period(now, window_ms)};
      for (int step = 0; step < 1200; ++step) {
        SCOPED_TRACE(fmt::format("{}, step {}, at {}", key, step, now));
        // Half of the steps land on a half hour or just before one, which is where periods end.
        now += static_cast<Time>(random() % (window_ms == day_ms ? day_ms / 2 : 3 * day_ms)) + 1'800'001;
        if (random() % 2 == 0) now -= now % 1'800'000 + static_cast<Time>(random() % 2);
        model.advance(local_period(now, window_ms), policy.limit);
        if (random() % 25 == 0) {
          on_both(Action::read, {policy, key}, {policy, key});
          policy.limit = policy.burst = static_cast<std::int64_t>(10 + random() % 30);
          model.advance(model.period, policy.limit);
        }
        const Check wanted{policy, key, 1 + random_cost()};
        std::array<Check, 2> checks = on_both(Action::take, wanted, wanted);
        const bool fits = model.used + wanted.cost <= policy.limit;
        for (const Check& check : checks) ASSERT_EQ(check.result.taken, fits);
        if (fits) {
          const auto real_cost = static_cast<std::int64_t>(random() % 10 == 0 ? random() % 90 : random() % 5);
          for (Check& check : checks)
            std::tie(check.detail, check.real_cost) = std::pair{check.result.receipt, real_cost};
          checks = on_both(Action::settle, checks[0], checks[1]);
          model.used += wanted.cost;
          model.settle(real_cost - wanted.cost, policy.limit);
        }
        for (const Check& check : checks) {
          ASSERT_EQ(check.result.used, model.used);
          if (model.used == 0 || model.debt > 0) continue;
          ASSERT_EQ(local_period(now + check.result.reset_ms - 1, window_ms), model.period);
          ASSERT_EQ(local_period(now + check.result.reset_ms, window_ms), model.period + 1);
        }
      }
    }
  }
}

constexpr const char* algorithm_names[] = {"Fixed", "Clock", "Log", "Sliding", "Bucket", "Concurrency"};

INSTANTIATE_TEST_SUITE_P(, RateLimitModel,
                         Values(Algorithm::fixed_window, Algorithm::clock_window, Algorithm::sliding_log,
                                Algorithm::sliding_window, Algorithm::token_bucket, Algorithm::concurrency),
                         [](const auto& test) { return algorithm_names[test.index]; });

INSTANTIATE_TEST_SUITE_P(, SettlingModel,
                         Values(Algorithm::fixed_window, Algorithm::clock_window, Algorithm::sliding_log,
                                Algorithm::sliding_window, Algorithm::token_bucket),
                         [](const auto& test) { return algorithm_names[test.index]; });

}  // namespace
}  // namespace sluice::test
