#include "features/cache/shelf.hpp"

#include "features/cache/keys.hpp"
#include "sluice/crypto.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration time_between_looks{20};
constexpr Duration time_between_renewals{1000};
constexpr Duration pass_after_failure{1000};
constexpr Duration pass_after_refusal{30'000};
constexpr std::size_t most_askers = 65'536;
constexpr std::size_t most_variants_nearby = 16;

const RedisScript& lock_script() {
  static const RedisScript script{
#include "features/cache/lock.lua.inc"
  };
  return script;
}

const RedisScript& store_script() {
  static const RedisScript script{
#include "features/cache/store.lua.inc"
  };
  return script;
}

// All of a key's variants are one entry of the near cache, so that they go together.
struct Nearby {
  std::string vary;
  std::vector<std::pair<std::string, Copy>> variants;
};

std::string name_of(std::string_view variant) { return variant.empty() ? "" : to_hex(sha256(variant).substr(0, 16)); }
std::string seat_of(const Query& query) { return (query.is_authorised ? 'a' : 'n') + name_of(query.variant); }

Task<RedisResult> run_lock_script(std::shared_ptr<Redis> redis, Query query, std::string action, std::string owner,
                                  std::string more) {
  const RedisWords keys{redis_key(*redis, query.key)};
  const RedisWords arguments{action, seat_of(query), owner, more};
  RedisResult result = co_await redis->run(lock_script(), keys, arguments);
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
    const Task<RedisResult> renewal = run_lock_script(shelf_.redis_, query_, "renew", owner_, "");
    co_await renewal;
  }
}

void Lock::fail() { give_up("release", pass_after_failure); }
// A reply that an authorised request may not share says nothing of the one that others get.
void Lock::refuse() { give_up(query_.is_authorised ? "release" : "discard", pass_after_refusal); }

void Lock::give_up(std::string_view action, Duration pass) {
  if (!std::exchange(is_held_, false)) return;
  renewing_ = {};
  shelf_.loop_.see_through(ignoring_result(
      run_lock_script(shelf_.redis_, query_, std::string{action}, owner_, std::to_string(pass.count()))));
}

Task<> Lock::store(Copy& copy, const Terms& terms, std::string variant) {
  // Entries that were filled together should not expire together.
  const Duration fresh =
      terms.fresh - Duration{std::uniform_int_distribution<Duration::rep>{0, terms.fresh.count() / 10}(shelf_.random_)};
  // One that the origin can renew with a 304 is worth keeping past its time.
  const Duration life = fresh + std::max(terms.stale, copy.entry->conditions().size() > 0 ? fresh : Duration{0});
  const Instant now = Clock::now();
  copy = {copy.entry, now - terms.age, now, now + fresh, now + fresh + terms.stale, terms.is_shareable};

  const RedisWords keys{redis_key(*shelf_.redis_, query_.key)};
  RedisWords arguments{seat_of(query_), owner_, terms.vary, name_of(variant), copy.entry->text()};
  for (const Duration time : {terms.age, fresh, terms.stale, life}) arguments.add(time.count());
  arguments.add(terms.is_shareable ? 1 : 0);
  const NearCache::Ticket ticket = shelf_.near_->ticket();
  const RedisResult result = co_await shelf_.redis_->run(store_script(), keys, arguments);
  if (!result.ok()) co_return fail();
  is_held_ = false;
  renewing_ = {};
  if (result.value().integer() == 1)
    shelf_.keep_nearby(ticket, {query_.key, terms.vary, std::move(variant), false, query_.keeps_nearby}, copy);
}

Shelf::Shelf(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, std::shared_ptr<Counter> owed)
    : loop_(loop),
      redis_(std::move(redis)),
      near_(std::move(near)),
      purger_(loop, *redis_, *near_, std::move(owed)),
      tick_(loop, [this] { wake_waiters(); }),
      lookups_(loop, most_askers,
               [this](const Query& query, const auto& askers) { return look_up(query, askers.size()); }) {}

const Copy* Shelf::nearby(std::string_view key, const Headers& request, Instant now) {
  const auto* known = std::any_cast<Nearby>(near_->find(key));
  if (!known) return nullptr;
  const std::string wanted = variant_of(request, known->vary);
  for (const auto& [variant, copy] : known->variants) {
    if (variant == wanted && now < copy.fresh_until) return &copy;
  }
  return nullptr;
}

void Shelf::keep_nearby(NearCache::Ticket ticket, const Query& query, const Copy& copy) {
  const Instant now = Clock::now();
  if (!query.keeps_nearby || now >= copy.fresh_until) return;
  Nearby all{query.vary, {{query.variant, copy}}};
  if (const auto* known = std::any_cast<Nearby>(near_->find(query.key)); known && known->vary == query.vary) {
    for (const auto& other : known->variants) {
      const bool is_wanted = other.first != query.variant && now < other.second.fresh_until;
      if (is_wanted && all.variants.size() < most_variants_nearby) all.variants.push_back(other);
    }
  }
  Instant last = now;
  std::size_t bytes = sizeof(Nearby) + all.vary.size();
  for (const auto& [variant, kept] : all.variants) {
    last = std::max(last, kept.fresh_until);
    bytes += sizeof all.variants[0] + variant.size() + kept.entry->bytes();
  }
  near_->store(ticket, query.key, std::move(all), std::chrono::ceil<Duration>(last - now), bytes);
}

Task<std::vector<Found>> Shelf::look_up(const Query& query, std::size_t askers) {
  using enum Found::Advice;
  const std::string owner = to_hex(random_bytes(8));
  const NearCache::Ticket ticket = near_->ticket();
  const Instant asked = Clock::now();
  const Task<RedisResult> call = run_lock_script(redis_, query, "look", owner, query.vary);
  const RedisResult result = co_await call;
  const RedisValue reply = result.value();
  Found found{result.ok() ? advice_named(reply[0].text()) : unavailable};
  if (found.advice == varies) found.vary = reply[1].text();
  if (reply.size() > 2) {
    const auto in = [&](std::size_t index) {
      return Duration{std::clamp(reply[index].integer(), -forever.count(), forever.count())};
    };
    found.copy = {Entry::read(reply[1].text()), Clock::now() - in(2), asked, asked + in(3), asked + in(4),
                  reply[5].integer() == 1};
    if (found.advice == serve && !found.copy.entry) found.advice = damaged;
    if (found.advice == serve) keep_nearby(ticket, query, found.copy);
  }
  std::vector<Found> answers(askers, found);
  if (found.advice == fill || found.advice == attempt) {
    const bool has_stale = found.copy.entry && Clock::now() < found.copy.stale_until;
    for (Found& other : answers) other.advice = has_stale ? serve : found.advice == fill ? Found::Advice::wait : pass;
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
