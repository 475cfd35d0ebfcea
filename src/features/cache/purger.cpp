#include "features/cache/purger.hpp"

#include "features/cache/redis_keys.hpp"
#include "features/cache/redis_scripts.hpp"
#include "sluice/base/data_folder.hpp"
#include "sluice/base/files.hpp"
#include "sluice/base/log.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration pause_between_tries{100};
constexpr std::size_t most_pending_bytes = 16 * 1024 * 1024;
constexpr std::size_t keys_at_once = 1000;

std::size_t cost_of(std::string_view key) { return key.size() + 96; }

// Queues a retry when a purge fails or is cancelled.
struct RetryGuard {
  ~RetryGuard() {
    if (!succeeded) purger.queue_retry(key);
  }
  Purger& purger;
  const std::string& key;
  bool succeeded = false;
};

}  // namespace

Purger::Purger(Loop& loop, Redis& redis, NearCache& near, PendingReport report)
    : loop_(loop),
      redis_(redis),
      near_(near),
      keys_(redis),
      gauge_(std::move(report.gauge)),
      marker_file_(std::move(report.marker_file)) {
  std::error_code ignored;
  if (std::filesystem::exists(marker_file_, ignored)) queue_retry("");
}

Purger::~Purger() {
  if (pending_.empty()) return;
  gauge_->add(-static_cast<std::int64_t>(pending_.size()));
  log(Level::error,
      "{} cache invalidation(s) never reached Redis, so the cache is purged when this gateway next starts",
      pending_.size());
  try {
    prepare_data_folder(marker_file_.parent_path());
    write_private_file(marker_file_, "1\n");
  } catch (const std::exception& error) {
    log_message(Level::error, error.what());
  }
}

Task<Purger::Count> Purger::purge_once(std::string key) {
  const RedisWords keys = keys_.for_script(key);
  const RedisWords announcement = near_.announcement(key);
  const RedisResult result = co_await redis_.run(purge_script(), keys, announcement);
  near_.invalidate_here(key);
  co_return result.ok() ? Count{result.value().integer()} : std::nullopt;
}

Task<Purger::Count> Purger::purge(std::string key) {
  RetryGuard guard{*this, key};
  const Count count = co_await purge_once(key);
  guard.succeeded = count.has_value();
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
    for (const RedisWords& script_keys : keys) calls.push_back(redis_.run(purge_script(), script_keys, arguments));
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

void Purger::queue_retry(const std::string& key) {
  const auto [item, is_new] =
      pending_.insert_or_assign(pending_bytes_ < most_pending_bytes ? key : "", ++last_sequence_);
  if (is_new) {
    pending_bytes_ += cost_of(item->first);
    gauge_->add();
  }
  near_.invalidate_here(key);
  if (!retrying_.running()) retrying_ = retry_pending();
}

Task<> Purger::retry_pending() {
  struct Retry {
    std::string key;
    std::uint64_t sequence;
    Task<Count> task;
  };
  for (bool made_progress = false; !pending_.empty();) {
    if (!std::exchange(made_progress, false)) co_await sleep_for(loop_, pause_between_tries);
    std::vector<Retry> retries;
    for (auto item = pending_.begin(); item != pending_.end() && retries.size() < keys_at_once; ++item) {
      const std::string& key = item->first;
      if (redis_.available(keys_.entry(key)))
        retries.push_back({key, item->second, key.empty() ? purge_prefix("") : purge_once(key)});
    }
    for (const Retry& retry : retries) {
      const Count count = co_await retry.task;
      if (!count || pending_.at(retry.key) != retry.sequence) continue;
      std::error_code ignored;
      if (retry.key.empty()) std::filesystem::remove(marker_file_, ignored);
      pending_.erase(retry.key);
      pending_bytes_ -= cost_of(retry.key);
      gauge_->add(-1);
      made_progress = true;
    }
  }
}

}  // namespace sluice::features::cache
