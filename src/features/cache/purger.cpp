#include "features/cache/purger.hpp"

#include "features/cache/keys.hpp"
#include "sluice/log.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration pause_between_tries{100};
constexpr std::size_t most_owed_bytes = 16 * 1024 * 1024;
constexpr std::size_t keys_at_once = 1000;

std::size_t cost_of(std::string_view key) { return key.size() + 96; }

const RedisScript& drop_script() {
  static const RedisScript script{
#include "features/cache/drop.lua.inc"
  };
  return script;
}

// The block's own prefix is not escaped in keys.
std::string pattern_for(std::string_view start) {
  std::string pattern;
  for (const char c : start) pattern.append({'\\', c});
  return pattern + '*';
}

struct Debt {
  ~Debt() {
    if (!is_paid) purger.owe(key);
  }
  Purger& purger;
  const std::string& key;
  bool is_paid = false;
};

}  // namespace

Purger::~Purger() {
  if (owed_.empty()) return;
  gauge_->add(-static_cast<std::int64_t>(owed_.size()));
  log(Level::error, "{} cache invalidation(s) never reached Redis, so old entries may be served until they expire",
      owed_.size());
}

Task<Purger::Count> Purger::drop(std::string key) {
  const RedisWords keys{redis_key(redis_, key)};
  const RedisWords announcement = near_.announcement(key);
  const RedisResult result = co_await redis_.run(drop_script(), keys, announcement);
  near_.invalidate_here(key);
  co_return result.ok() ? Count{result.value().integer()} : std::nullopt;
}

Task<Purger::Count> Purger::purge(std::string key) {
  Debt debt{*this, key};
  const Count count = co_await drop(key);
  debt.is_paid = count.has_value();
  co_return count;
}

Task<Purger::Count> Purger::purge_prefix(std::string prefix) {
  const std::string pattern = pattern_for(redis_key(redis_, prefix));
  const std::vector<std::string> servers = redis_.keys_to_every_server();
  bool succeeded = !servers.empty();
  std::int64_t count = 0;
  for (const std::string& server : servers) {
    for (std::string cursor; succeeded && cursor != "0";) {
      const RedisWords scan{"SCAN", cursor.empty() ? "0" : cursor, "MATCH", pattern, "COUNT", "1000"};
      const RedisResult page = co_await redis_.call(scan, server);
      succeeded = page.ok();
      cursor = page.value()[0].text();
      std::vector<RedisWords> commands;
      for (std::size_t i = 0; i < page.value()[1].size(); ++i)
        commands.push_back({"UNLINK", page.value()[1][i].text()});
      std::vector<Task<RedisResult>> calls;
      calls.reserve(commands.size());
      for (const RedisWords& command : commands) calls.push_back(redis_.call(command, command[1]));
      for (const Task<RedisResult>& call : calls) {
        const RedisResult result = co_await call;
        succeeded &= result.ok();
        count += result.value().integer();
      }
    }
  }
  const bool announced = co_await near_.invalidate_prefix(prefix);
  co_return succeeded&& announced ? Count{count} : std::nullopt;
}

void Purger::owe(const std::string& key) {
  const auto [debt, is_new] = owed_.insert_or_assign(owed_bytes_ < most_owed_bytes ? key : "", ++debts_);
  if (is_new) {
    owed_bytes_ += cost_of(debt->first);
    gauge_->add();
  }
  near_.invalidate_here(key);
  if (!paying_.running()) paying_ = pay_debts();
}

Task<> Purger::pay_debts() {
  struct Payment {
    std::string key;
    std::uint64_t debt;
    Task<Count> task;
  };
  for (bool has_paid = false; !owed_.empty();) {
    if (!std::exchange(has_paid, false)) co_await sleep_for(loop_, pause_between_tries);
    std::vector<Payment> payments;
    for (auto owed = owed_.begin(); owed != owed_.end() && payments.size() < keys_at_once; ++owed) {
      const std::string& key = owed->first;
      if (redis_.available(redis_key(redis_, key)))
        payments.push_back({key, owed->second, key.empty() ? purge_prefix("") : drop(key)});
    }
    for (const Payment& payment : payments) {
      const Count count = co_await payment.task;
      if (!count || owed_.at(payment.key) != payment.debt) continue;
      owed_.erase(payment.key);
      owed_bytes_ -= cost_of(payment.key);
      gauge_->add(-1);
      has_paid = true;
    }
  }
}

}  // namespace sluice::features::cache
