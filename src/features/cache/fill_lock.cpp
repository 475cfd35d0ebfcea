#include "features/cache/fill_lock.hpp"

#include "features/cache/store.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration time_between_renewals{1000};
constexpr Duration pass_after_failure{1000};
constexpr Duration pass_after_uncacheable{30'000};

Task<> ignoring_result(Task<RedisResult> task) { co_await task; }

}  // namespace

FillLock::FillLock(Store& store, LookupRequest lookup, std::string owner)
    : store_(store), lookup_(std::move(lookup)), owner_(std::move(owner)), renewing_(keep_renewing()) {}

Task<> FillLock::keep_renewing() {
  while (true) {
    co_await sleep_for(store_.loop_, time_between_renewals);
    const Task<RedisResult> renewal = store_.run_lock_script(lookup_, LockCommand::renew, owner_, "");
    co_await renewal;
  }
}

void FillLock::release_after_failure() { release(LockCommand::release, pass_after_failure); }
// An uncacheable reply to a request with credentials does not show that the anonymous entry is outdated.
void FillLock::release_as_uncacheable() {
  release(lookup_.required_sharing == Sharing::anonymous ? LockCommand::discard : LockCommand::release,
          pass_after_uncacheable);
}

void FillLock::release(LockCommand command, Duration pass_for) {
  if (!std::exchange(is_held_, false)) return;
  renewing_ = {};
  store_.loop_.detach(
      ignoring_result(store_.run_lock_script(lookup_, command, owner_, std::to_string(pass_for.count()))));
}

Task<> FillLock::store_entry(CachedReply& cached, const Cacheability& cacheability, std::string variant) {
  // Entries that were filled together should not expire together.
  const Duration fresh = cacheability.fresh - Duration{std::uniform_int_distribution<Duration::rep>{
                                                  0, cacheability.fresh.count() / 10}(store_.random_)};
  // An entry that the origin can revalidate with a 304 is worth keeping after it expires.
  const Duration redis_ttl =
      fresh + std::max(cacheability.stale, cached.entry->validators().size() > 0 ? fresh : Duration{0});
  const Instant now = Clock::now();
  cached = {cached.entry, now - cacheability.age,           now,
            now + fresh,  now + fresh + cacheability.stale, cacheability.sharing};

  const std::string& text = cached.entry->text();
  // An entry that would fill most of its partition would only evict everything else.
  if (std::ssize(text) > store_.bytes_per_partition_ * 3 / 4) co_return release_as_uncacheable();
  std::optional<Semaphore::Permit> permit;
  if (text.size() > Store::large_entry_bytes) {
    permit.emplace(store_.large_transfers_, Store::longest_wait_to_transfer);
    const bool is_acquired = co_await permit->acquired;
    if (!is_acquired) co_return release_after_failure();
  }
  const RedisWords keys = store_.keys_.for_script(lookup_.name);
  RedisWords arguments{lock_slot(lookup_), owner_, short_digest(lookup_.scope)};
  arguments.add(store_.bytes_per_partition_)
      .add(cacheability.vary)
      .add(variant_name(lookup_.scope, cacheability.vary, variant))
      .add(text);
  for (const Duration time : {cacheability.age, fresh, cacheability.stale, redis_ttl}) arguments.add(time.count());
  arguments.add(static_cast<std::int64_t>(cacheability.sharing));
  const NearCache::Ticket ticket = store_.near_->ticket();
  const RedisResult redis_result = co_await store_.redis_->run(store_entry_script(), keys, arguments);
  if (!redis_result.ok()) co_return release_after_failure();
  is_held_ = false;
  renewing_ = {};
  LookupRequest stored = lookup_;
  stored.vary = cacheability.vary;
  stored.variant = std::move(variant);
  if (redis_result.value().integer() != 1) co_return;
  if (lookup_.replaces) {
    co_await store_.near_->invalidate(lookup_.name);
  } else {
    store_.keep_locally(ticket, stored, cached);
  }
}

}  // namespace sluice::features::cache
