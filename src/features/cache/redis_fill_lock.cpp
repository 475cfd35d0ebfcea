#include "features/cache/redis_fill_lock.hpp"

#include "features/cache/redis_store.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration time_between_renewals{1000};
constexpr Duration shortest_time_to_revalidate{10'000};

Task<> ignoring_result(Task<RedisResult> task) { co_await task; }

}  // namespace

RedisFillLock::RedisFillLock(RedisStore& store, LookupRequest lookup, std::string owner)
    : FillLock(store, std::move(lookup)), store_(store), owner_(std::move(owner)), renewing_(keep_renewing()) {}

Task<> RedisFillLock::keep_renewing() {
  while (true) {
    co_await sleep_for(store_.loop(), time_between_renewals);
    const Task<RedisResult> renewal = store_.run_lock_script(lookup(), LockCommand::renew, owner_, "");
    co_await renewal;
  }
}

void RedisFillLock::release(Outcome outcome, Duration time) {
  end_lease(outcome == Outcome::keep      ? LockCommand::release
            : outcome == Outcome::discard ? LockCommand::discard
                                          : LockCommand::back_off,
            time);
}

void RedisFillLock::end_lease(LockCommand command, Duration pass_for) {
  if (!std::exchange(is_held_, false)) return;
  renewing_ = {};
  store_.loop().detach(
      ignoring_result(store_.run_lock_script(lookup(), command, owner_, std::to_string(pass_for.count()))));
}

Task<> RedisFillLock::store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant) {
  // Entries that were filled together should not expire together.
  const Duration fresh = cacheability.fresh - Duration{std::uniform_int_distribution<Duration::rep>{
                                                  0, cacheability.fresh.count() / 10}(store_.random_)};
  // An entry that the origin can revalidate with a 304 is worth keeping after it expires.
  const Duration redis_ttl =
      fresh +
      std::max({cacheability.stale, cacheability.stale_terms.if_error,
                cached.entry->validators().size() > 0 ? std::max(fresh, shortest_time_to_revalidate) : Duration{0}});
  cached.start_lifetime(cacheability, fresh);

  const std::string& text = cached.entry->text();
  // An entry that would fill most of its partition would only evict everything else.
  if (std::ssize(text) > store_.bytes_per_partition_ * 3 / 4) co_return release_as_uncacheable();
  std::optional<Semaphore::Permit> permit;
  if (text.size() > RedisStore::large_entry_bytes) {
    permit.emplace(store_.large_transfers_, RedisStore::longest_wait_to_transfer);
    const bool is_acquired = co_await permit->acquired;
    if (!is_acquired) co_return release_after_failure();
  }
  const RedisWords keys = store_.keys_.for_script(lookup().name);
  RedisWords arguments{lock_slot(lookup()), owner_, short_digest(lookup().scope)};
  arguments.add(store_.bytes_per_partition_)
      .add(cacheability.vary)
      .add(variant_name(lookup().scope, cacheability.vary, variant))
      .add(text);
  for (const Duration time : {cacheability.age, fresh, cacheability.stale, redis_ttl}) arguments.add(time.count());
  arguments.add(static_cast<std::int64_t>(cacheability.sharing));
  const NearCache::Ticket ticket = store_.near_->ticket();
  const RedisResult redis_result = co_await store_.redis_->run(store_entry_script(), keys, arguments);
  if (!redis_result.ok()) co_return release_after_failure();
  is_held_ = false;
  renewing_ = {};
  LookupRequest stored = lookup();
  stored.vary = cacheability.vary;
  stored.variant = std::move(variant);
  if (redis_result.value().integer() != 1) co_return;
  if (lookup().replaces) {
    co_await store_.near_->invalidate(lookup().name);
  } else {
    store_.keep_locally(ticket, stored, cached);
  }
}

}  // namespace sluice::features::cache
