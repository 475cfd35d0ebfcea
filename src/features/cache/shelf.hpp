#pragma once

#include <random>
#include <variant>

#include "features/cache/entry.hpp"
#include "features/cache/keys.hpp"
#include "features/cache/memory_budget.hpp"
#include "features/cache/purger.hpp"
#include "features/cache/rules.hpp"
#include "features/cache/turnstile.hpp"
#include "sluice/net/batcher.hpp"

namespace sluice::features::cache {

class Shelf;

struct Query {
  auto operator<=>(const Query&) const = default;

  std::string name;  // of the key
  std::string public_start;
  std::string scope;
  std::string vary;
  std::string variant;
  Sharing needs = Sharing::guests;
  bool replaces = false;  // what is stored, without reading it
  bool keeps_nearby = true;
};

// An entry with its times.
struct Copy {
  std::shared_ptr<const Entry> entry;
  Instant born;
  Instant fetched;
  Instant fresh_until;
  Instant stale_until;
  Sharing sharing = Sharing::guests;
};

// The fleet's one right to fill a key. It is renewed while it lasts, and given back when it ends.
class Lock {
 public:
  Lock(Shelf& shelf, Query query, std::string owner);
  ~Lock() { give_up("release", Duration{0}); }

  Shelf& shelf() const { return shelf_; }
  // `variant` is the filling request's, by the terms' vary.
  Task<> store(Copy& copy, const Terms& terms, std::string variant);
  // These two let the waiters go to the origin. After a failure, what is stored stays.
  void fail();
  void refuse();
  // For when the origin itself has failed. A stale entry is then served for a while before the next refresh.
  void back_off(Duration retry_after) { give_up("back_off", retry_after); }

 private:
  void give_up(std::string_view action, Duration pass);
  Task<> keep_renewing();

  Shelf& shelf_;
  Query query_;
  std::string owner_;
  bool is_held_ = true;
  Task<> renewing_;
};

struct Found {
  enum class Advice {
    serve,    // the copy
    fill,     // with the lock, and perhaps an expired copy
    attempt,  // the same, though the last reply could not be stored
    wait,     // for another's fill
    pass,     // to the origin
    varies,   // ask again, with `vary`
    damaged,
    unavailable,
  };

  Advice advice;
  Copy copy;
  std::string vary;
  std::shared_ptr<Lock> lock;
};

// One worker's way to the cache in one Redis, and its near cache.
class Shelf {
 public:
  struct Limits {
    std::uint64_t bytes_in_redis;
    std::size_t bytes_nearby;
  };

  Shelf(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, Limits limits, Purger::Debts debts);

  // A fresh one, valid until the caller next waits.
  template <class VariantFor>
  const Copy* nearby(std::string_view name, std::string_view scope, const VariantFor& variant_for, Instant now) {
    const auto* known = std::any_cast<Nearby>(near_->find(name));
    if (!known) return nullptr;
    for (const Variant& one : *known) {
      if (one.scope == scope && now < one.copy.fresh_until && one.text == variant_for(one.vary)) return &one.copy;
    }
    return nullptr;
  }
  // Equal queries of one turn of the loop share a call.
  void look(const Query& query, Pending<Found>& found) { lookups_.add(query, {}, found); }
  // Until it is worth looking again. All waiters wake in one turn, so that they share their calls.
  void wait(Pending<bool>& woken);
  Purger& purger() { return purger_; }
  const MemoryBudget& memory() const { return memory_; }
  // Counts the entry against that budget for as long as anything holds it.
  std::shared_ptr<const Entry> count(std::shared_ptr<const Entry> entry) const;

 private:
  friend class Lock;

  struct Variant {
    std::string scope;
    std::string vary;
    std::string text;
    Copy copy;
  };
  // All of a key's variants are one entry of the near cache, so that they go together.
  using Nearby = std::vector<Variant>;

  Task<RedisResult> run_lock_script(const Query& query, std::string_view action, std::string_view owner,
                                    std::string_view detail);
  Task<RedisResult> ask(const Query& query, const std::string& owner);
  Task<std::vector<Found>> look_up(const Query& query, std::size_t askers);
  void keep_nearby(NearCache::Ticket ticket, const Query& query, const Copy& copy);
  void wake_waiters();

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> near_;
  Limits limits_;
  Keys keys_;
  std::int64_t bytes_per_partition_;
  MemoryBudget memory_;
  Turnstile large_transfers_;
  Purger purger_;
  std::minstd_rand random_{std::random_device{}()};
  std::vector<Completion<bool>> waiters_;
  Timer tick_;
  Batcher<Query, std::monostate, Found> lookups_;
};

}  // namespace sluice::features::cache
