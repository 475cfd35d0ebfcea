#include "features/cache/redis_store.hpp"

#include "features/cache/redis_fill_lock.hpp"
#include "features/cache/redis_keys.hpp"
#include "features/cache/redis_scripts.hpp"
#include "sluice/base/crypto.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::size_t most_batched_requests = 65'536;

// The task shares ownership of the client, because it may outlive the store.
Task<RedisResult> run_script(std::shared_ptr<Redis> redis, const RedisScript& script, RedisWords keys,
                             RedisWords arguments) {
  RedisResult redis_result = co_await redis->run(script, keys, arguments);
  co_return redis_result;
}

LookupResult::Action parse_action(std::string_view name) {
  using enum LookupResult::Action;
  if (name == "fresh" || name == "stale") return serve;
  if (name == "fill") return fill;
  if (name == "try") return fill_after_pass;
  if (name == "wait") return wait;
  return name == "pass" ? pass : vary_changed;
}

}  // namespace

RedisStore::RedisStore(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, Limits limits,
                       Purger::PendingReport pending_report)
    : Store(loop, limits.local_bytes),
      redis_(std::move(redis)),
      near_(std::move(near)),
      limits_(limits),
      keys_(*redis_),
      bytes_per_partition_(static_cast<std::int64_t>(limits.redis_bytes / keys_.partitions())),

      large_transfers_(loop, most_large_transfers),
      purger_(loop, *redis_, *near_, std::move(pending_report)),

      lookups_(loop, most_batched_requests, [this](const LookupRequest& lookup, const auto& requests) {
        return run_lookup(lookup, requests.size());
      }) {}

Task<LookupResult> RedisStore::look_up(const LookupRequest& lookup) {
  Pending<LookupResult> result;
  lookups_.add(lookup, {}, result);
  co_return co_await result;
}

Task<RedisResult> RedisStore::run_lock_script(const LookupRequest& lookup, LockCommand command, std::string_view owner,
                                              std::string_view detail) {
  RedisWords arguments{script_argument(command), lock_slot(lookup), owner, short_digest(lookup.scope)};
  arguments.add(bytes_per_partition_).add(lookup.public_prefix).add(detail).add(lookup.may_fill ? "fills" : "reads");
  return run_script(redis_, lookup_and_lock_script(), keys_.for_script(lookup.name), std::move(arguments));
}

Task<RedisResult> RedisStore::call_lookup_script(const LookupRequest& lookup, const std::string& owner) {
  const std::string entry = keys_.entry(lookup.name);
  const std::uint64_t memory_limit = co_await redis_->memory_limit(entry);
  const std::uint64_t bytes = memory_limit == 0 ? limits_.redis_bytes : std::min(limits_.redis_bytes, memory_limit / 4);
  bytes_per_partition_ = static_cast<std::int64_t>(bytes / keys_.partitions());
  Task<RedisResult> call =
      run_lock_script(lookup, lookup.replaces ? LockCommand::replace : LockCommand::lookup, owner, lookup.vary);
  RedisResult redis_result = co_await call;
  if (redis_result.value()[0].text() != "large") co_return redis_result;
  Semaphore::Permit permit{large_transfers_, longest_wait_to_transfer};
  const bool is_acquired = co_await permit.acquired;
  if (!is_acquired || memory().is_exhausted())
    co_return RedisResult{RedisResult::Outcome::not_sent, "there is no room"};
  call = run_lock_script(lookup, LockCommand::lookup_large, owner, lookup.vary);
  redis_result = co_await call;
  co_return redis_result;
}

void RedisStore::keep_locally(NearCache::Ticket ticket, const LookupRequest& lookup, const CachedReply& cached) {
  const Instant now = Clock::now();
  if (!lookup.uses_near_cache || now >= cached.fresh_until) return;
  LocalVariants variants{{lookup.scope, lookup.vary, lookup.variant, cached}, find_local(lookup.name), now};
  const Duration lifetime = std::chrono::ceil<Duration>(variants.last_expiry() - now);
  const std::size_t bytes = variants.bytes();
  near_->store(ticket, lookup.name, std::move(variants), lifetime, bytes);
}

Task<std::vector<LookupResult>> RedisStore::run_lookup(const LookupRequest& lookup, std::size_t requests) {
  using enum LookupResult::Action;
  const std::string owner = to_hex(random_bytes(8));
  const NearCache::Ticket ticket = near_->ticket();
  const Instant sent_at = Clock::now();
  const RedisResult redis_result = co_await call_lookup_script(lookup, owner);
  const RedisValue reply = redis_result.value();
  LookupResult result{redis_result.ok() ? parse_action(reply[0].text()) : unavailable};
  if (result.action == vary_changed) result.vary = reply[1].text();
  if (reply.size() > 2) {
    const auto duration_at = [&](std::size_t index) {
      return Duration{std::clamp(reply[index].integer(), -forever.count(), forever.count())};
    };
    result.cached = {charge_to_budget(Entry::read(reply[1].text())),
                     Clock::now() - duration_at(2),
                     sent_at,
                     sent_at + duration_at(3),
                     sent_at + duration_at(4),
                     static_cast<Sharing>(reply[5].integer())};
    if (result.action == serve && !result.cached.entry) result.action = damaged;
    if (result.action == serve) keep_locally(ticket, lookup, result.cached);
  }
  std::vector<LookupResult> results(requests, result);
  if (result.action == fill || result.action == fill_after_pass) {
    const bool has_stale = result.cached.entry && Clock::now() < result.cached.stale_until;
    for (LookupResult& other : results)
      other.action = has_stale ? serve : result.action == fill && !lookup.replaces ? wait : pass;
    result.lock = std::make_shared<RedisFillLock>(*this, lookup, owner);
    results[0] = std::move(result);
  }
  co_return results;
}

}  // namespace sluice::features::cache
