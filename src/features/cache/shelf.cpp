#include "features/cache/shelf.hpp"

#include <fmt/core.h>

#include "features/cache/keys.hpp"
#include "features/cache/scripts.hpp"
#include "sluice/base/crypto.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration time_between_looks{20};
constexpr Duration time_between_renewals{1000};
constexpr Duration pass_after_failure{1000};
constexpr Duration pass_after_refusal{30'000};
constexpr std::size_t most_askers = 65'536;
constexpr std::size_t most_variants_nearby = 16;

// Redis keeps each reply in memory until it has been read, so only a few large ones are asked for at a time.
constexpr std::size_t most_large_transfers = 4;
constexpr std::size_t largest_at_once = 64 * 1024;
constexpr Duration longest_wait_to_transfer{5000};
constexpr std::size_t least_bytes_in_flight = 8 * 1024 * 1024;

std::string digest_of(std::string_view text) { return to_hex(sha256(text).substr(0, 16)); }

std::string variant_name(std::string_view scope, std::string_view vary, std::string_view variant) {
  return digest_of(fmt::format("{} {}{}\n{}", scope.size(), scope, vary, variant));
}

std::string seat_of(const Query& query) {
  return std::to_string(static_cast<int>(query.needs)) + variant_name(query.scope, query.vary, query.variant);
}

// It may outlive the shelf.
Task<RedisResult> run_script(std::shared_ptr<Redis> redis, const RedisScript& script, RedisWords keys,
                             RedisWords arguments) {
  RedisResult result = co_await redis->run(script, keys, arguments);
  co_return result;
}

Task<> ignoring_result(Task<RedisResult> task) { co_await task; }

Found::Advice advice_named(std::string_view name) {
  using enum Found::Advice;
  if (name == "fresh" || name == "stale") return serve;
  if (name == "fill") return fill;
  if (name == "try") return attempt;
  if (name == "wait") return wait;
  return name == "pass" ? pass : varies;
}

}  // namespace

Lock::Lock(Shelf& shelf, Query query, std::string owner)
    : shelf_(shelf), query_(std::move(query)), owner_(std::move(owner)), renewing_(keep_renewing()) {}

Task<> Lock::keep_renewing() {
  while (true) {
    co_await sleep_for(shelf_.loop_, time_between_renewals);
    const Task<RedisResult> renewal = shelf_.run_lock_script(query_, "renew", owner_, "");
    co_await renewal;
  }
}

void Lock::fail() { give_up("release", pass_after_failure); }
// A reply that a person may not share says nothing of the one that guests get.
void Lock::refuse() { give_up(query_.needs == Sharing::guests ? "discard" : "release", pass_after_refusal); }

void Lock::give_up(std::string_view action, Duration pass) {
  if (!std::exchange(is_held_, false)) return;
  renewing_ = {};
  shelf_.loop_.detach(ignoring_result(shelf_.run_lock_script(query_, action, owner_, std::to_string(pass.count()))));
}

Task<> Lock::store(Copy& copy, const Terms& terms, std::string variant) {
  // Entries that were filled together should not expire together.
  const Duration fresh =
      terms.fresh - Duration{std::uniform_int_distribution<Duration::rep>{0, terms.fresh.count() / 10}(shelf_.random_)};
  // One that the origin can renew with a 304 is worth keeping past its time.
  const Duration life = fresh + std::max(terms.stale, copy.entry->conditions().size() > 0 ? fresh : Duration{0});
  const Instant now = Clock::now();
  copy = {copy.entry, now - terms.age, now, now + fresh, now + fresh + terms.stale, terms.sharing};

  const std::string& text = copy.entry->text();
  // One that would take most of the budget would only push out everything else.
  if (std::ssize(text) > shelf_.bytes_per_partition_ * 3 / 4) co_return refuse();
  std::optional<Turnstile::Pass> pass;
  if (text.size() > largest_at_once) {
    pass.emplace(shelf_.large_transfers_, longest_wait_to_transfer);
    const bool is_admitted = co_await pass->admission;
    if (!is_admitted) co_return fail();
  }
  const RedisWords keys = shelf_.keys_.for_script(query_.name);
  RedisWords arguments{seat_of(query_), owner_, digest_of(query_.scope)};
  arguments.add(shelf_.bytes_per_partition_)
      .add(terms.vary)
      .add(variant_name(query_.scope, terms.vary, variant))
      .add(text);
  for (const Duration time : {terms.age, fresh, terms.stale, life}) arguments.add(time.count());
  arguments.add(static_cast<std::int64_t>(terms.sharing));
  const NearCache::Ticket ticket = shelf_.near_->ticket();
  const RedisResult result = co_await shelf_.redis_->run(store_script(), keys, arguments);
  if (!result.ok()) co_return fail();
  is_held_ = false;
  renewing_ = {};
  Query stored = query_;
  stored.vary = terms.vary;
  stored.variant = std::move(variant);
  if (result.value().integer() != 1) co_return;
  if (query_.replaces) {
    co_await shelf_.near_->invalidate(query_.name);
  } else {
    shelf_.keep_nearby(ticket, stored, copy);
  }
}

Shelf::Shelf(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, Limits limits,
             Purger::Debts debts)
    : loop_(loop),
      redis_(std::move(redis)),
      near_(std::move(near)),
      limits_(limits),
      keys_(*redis_),
      bytes_per_partition_(static_cast<std::int64_t>(limits.bytes_in_redis / keys_.partitions())),
      memory_(limits.bytes_nearby + std::max(limits.bytes_nearby / 2, least_bytes_in_flight)),
      large_transfers_(loop, most_large_transfers),
      purger_(loop, *redis_, *near_, std::move(debts)),
      tick_(loop, [this] { wake_waiters(); }),
      lookups_(loop, most_askers,
               [this](const Query& query, const auto& askers) { return look_up(query, askers.size()); }) {}

std::shared_ptr<const Entry> Shelf::count(std::shared_ptr<const Entry> entry) const {
  struct Counted {
    explicit Counted(const MemoryBudget& budget) : share(budget) {}

    MemoryBudget::Share share;
    std::shared_ptr<const Entry> entry;
  };
  if (!entry) return nullptr;
  const auto counted = std::make_shared<Counted>(memory_);
  counted->share.resize(entry->bytes());
  counted->entry = std::move(entry);
  return {counted, counted->entry.get()};
}

Task<RedisResult> Shelf::run_lock_script(const Query& query, std::string_view action, std::string_view owner,
                                         std::string_view detail) {
  RedisWords arguments{action, seat_of(query), owner, digest_of(query.scope)};
  arguments.add(bytes_per_partition_).add(query.public_start).add(detail);
  return run_script(redis_, lock_script(), keys_.for_script(query.name), std::move(arguments));
}

Task<RedisResult> Shelf::ask(const Query& query, const std::string& owner) {
  const std::string entry = keys_.entry(query.name);
  const std::uint64_t memory_limit = co_await redis_->memory_limit(entry);
  const std::uint64_t bytes =
      memory_limit == 0 ? limits_.bytes_in_redis : std::min(limits_.bytes_in_redis, memory_limit / 4);
  bytes_per_partition_ = static_cast<std::int64_t>(bytes / keys_.partitions());
  Task<RedisResult> call = run_lock_script(query, query.replaces ? "replace" : "look", owner, query.vary);
  RedisResult result = co_await call;
  if (result.value()[0].text() != "large") co_return result;
  Turnstile::Pass pass{large_transfers_, longest_wait_to_transfer};
  const bool is_admitted = co_await pass.admission;
  if (!is_admitted || memory_.is_spent()) co_return RedisResult{RedisResult::Outcome::not_sent, "there is no room"};
  call = run_lock_script(query, "fetch", owner, query.vary);
  result = co_await call;
  co_return result;
}

void Shelf::keep_nearby(NearCache::Ticket ticket, const Query& query, const Copy& copy) {
  const Instant now = Clock::now();
  if (!query.keeps_nearby || now >= copy.fresh_until) return;
  Nearby all{{query.scope, query.vary, query.variant, copy}};
  if (const auto* known = std::any_cast<Nearby>(near_->find(query.name))) {
    for (const Variant& other : *known) {
      const bool is_replaced = other.scope == query.scope && (other.vary != query.vary || other.text == query.variant);
      if (!is_replaced && now < other.copy.fresh_until && all.size() < most_variants_nearby) all.push_back(other);
    }
  }
  Instant last = now;
  std::size_t bytes = sizeof(Nearby);
  for (const Variant& one : all) {
    last = std::max(last, one.copy.fresh_until);
    bytes += sizeof one + one.scope.size() + one.vary.size() + one.text.size() + one.copy.entry->bytes();
  }
  near_->store(ticket, query.name, std::move(all), std::chrono::ceil<Duration>(last - now), bytes);
}

Task<std::vector<Found>> Shelf::look_up(const Query& query, std::size_t askers) {
  using enum Found::Advice;
  const std::string owner = to_hex(random_bytes(8));
  const NearCache::Ticket ticket = near_->ticket();
  const Instant asked = Clock::now();
  const RedisResult result = co_await ask(query, owner);
  const RedisValue reply = result.value();
  Found found{result.ok() ? advice_named(reply[0].text()) : unavailable};
  if (found.advice == varies) found.vary = reply[1].text();
  if (reply.size() > 2) {
    const auto in = [&](std::size_t index) {
      return Duration{std::clamp(reply[index].integer(), -forever.count(), forever.count())};
    };
    found.copy = {count(Entry::read(reply[1].text())),     Clock::now() - in(2), asked, asked + in(3), asked + in(4),
                  static_cast<Sharing>(reply[5].integer())};
    if (found.advice == serve && !found.copy.entry) found.advice = damaged;
    if (found.advice == serve) keep_nearby(ticket, query, found.copy);
  }
  std::vector<Found> answers(askers, found);
  if (found.advice == fill || found.advice == attempt) {
    const bool has_stale = found.copy.entry && Clock::now() < found.copy.stale_until;
    for (Found& other : answers)
      other.advice = has_stale ? serve : found.advice == fill && !query.replaces ? Found::Advice::wait : pass;
    found.lock = std::make_shared<Lock>(*this, query, owner);
    answers[0] = std::move(found);
  }
  co_return answers;
}

void Shelf::wait(Pending<bool>& woken) {
  if (waiters_.empty()) tick_.set(time_between_looks);
  waiters_.emplace_back(woken);
}

void Shelf::wake_waiters() {
  for (Completion<bool>& waiter : std::exchange(waiters_, {})) waiter.complete(true);
}

}  // namespace sluice::features::cache
