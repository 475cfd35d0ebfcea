#include "features/cache/purger.hpp"

#include "features/cache/keys.hpp"
#include "features/cache/scripts.hpp"
#include "sluice/base/data_folder.hpp"
#include "sluice/base/files.hpp"
#include "sluice/base/log.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration pause_between_tries{100};
constexpr std::size_t most_owed_bytes = 16 * 1024 * 1024;
constexpr std::size_t keys_at_once = 1000;
constexpr std::size_t most_repeats = 1000;

std::size_t cost_of(std::string_view key) { return key.size() + 96; }

struct Debt {
  ~Debt() {
    if (!is_paid) purger.owe(key);
  }
  Purger& purger;
  const std::string& key;
  bool is_paid = false;
};

}  // namespace

Purger::Purger(Loop& loop, Redis& redis, NearCache& near, Debts debts)
    : loop_(loop),
      redis_(redis),
      near_(near),
      keys_(redis),
      gauge_(std::move(debts.gauge)),
      note_(std::move(debts.note)) {
  std::error_code cannot_be_seen;
  if (std::filesystem::exists(note_, cannot_be_seen)) owe("");
}

Purger::~Purger() {
  if (owed_.empty()) return;
  gauge_->add(-static_cast<std::int64_t>(owed_.size()));
  log(Level::error,
      "{} cache invalidation(s) never reached Redis, so the cache is purged when this gateway next starts",
      owed_.size());
  try {
    prepare_data_folder(note_.parent_path());
    write_private_file(note_, "1\n");
  } catch (const std::exception& error) {
    log_message(Level::error, error.what());
  }
}

void Purger::purge_again_later(const std::string& key) {
  while (!repeats_.empty() && !repeats_.front().running()) repeats_.pop_front();
  if (repeats_.size() < most_repeats) repeats_.push_back(purge_repeatedly(key));
}

Task<> Purger::purge_repeatedly(std::string key) {
  for (std::chrono::seconds pause{1}; pause <= std::chrono::seconds{32}; pause *= 2) {
    co_await sleep_for(loop_, pause);
    co_await drop(key);
  }
}

Task<Purger::Count> Purger::drop(std::string key) {
  const RedisWords keys = keys_.for_script(key);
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

Task<Purger::Count> Purger::purge_matches(std::string server, std::size_t partition, std::string start,
                                          RedisWords arguments) {
  const std::string pattern = redis_pattern_for_prefix(keys_.start_of_entries(partition, start));
  std::int64_t count = 0;
  for (std::string cursor; cursor != "0";) {
    const RedisWords scan{"SCAN", cursor.empty() ? "0" : cursor, "MATCH", pattern, "COUNT", "1000"};
    const RedisResult page = co_await redis_.call(scan, server);
    if (!page.ok()) co_return std::nullopt;
    cursor = page.value()[0].text();
    std::vector<RedisWords> keys;
    for (std::size_t i = 0; i < page.value()[1].size(); ++i)
      keys.push_back(keys_.for_script(partition, page.value()[1][i].text()));
    std::vector<Task<RedisResult>> calls;
    calls.reserve(keys.size());
    for (const RedisWords& of_one : keys) calls.push_back(redis_.run(drop_script(), of_one, arguments));
    for (const Task<RedisResult>& call : calls) {
      const RedisResult result = co_await call;
      if (!result.ok()) co_return std::nullopt;
      count += result.value().integer();
    }
  }
  co_return count;
}

Task<Purger::Count> Purger::purge_prefix(std::string prefix) {
  std::vector<Task<Count>> purges;
  for (std::size_t partition = 0; partition < keys_.partitions(); ++partition) {
    const std::string server = keys_.start_of_entries(partition, "");
    purges.push_back(purge_matches(server, partition, prefix, {}));
    if (!prefix.empty()) purges.push_back(purge_matches(server, partition, std::string{digest_mark}, {prefix}));
  }
  Count total = 0;
  for (const Task<Count>& purge : purges) {
    const Count count = co_await purge;
    total = total && count ? Count{*total + *count} : std::nullopt;
  }
  const bool digests_announced = co_await near_.invalidate_prefix(digest_mark);
  const bool announced = co_await near_.invalidate_prefix(prefix);
  co_return announced&& digests_announced ? total : std::nullopt;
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
      if (redis_.available(keys_.entry(key)))
        payments.push_back({key, owed->second, key.empty() ? purge_prefix("") : drop(key)});
    }
    for (const Payment& payment : payments) {
      const Count count = co_await payment.task;
      if (!count || owed_.at(payment.key) != payment.debt) continue;
      std::error_code there_was_none;
      if (payment.key.empty()) std::filesystem::remove(note_, there_was_none);
      owed_.erase(payment.key);
      owed_bytes_ -= cost_of(payment.key);
      gauge_->add(-1);
      has_paid = true;
    }
  }
}

}  // namespace sluice::features::cache
