#pragma once

#include <random>
#include <variant>

#include "features/cache/entry.hpp"
#include "features/cache/purger.hpp"
#include "features/cache/rules.hpp"
#include "sluice/turn_batcher.hpp"

namespace sluice::features::cache {

class Shelf;

struct Query {
  auto operator<=>(const Query&) const = default;

  std::string key;
  std::string vary;
  std::string variant;
  bool is_authorised = false;  // so it may be given only what is shareable
  bool keeps_nearby = true;
};

// An entry with its times.
struct Copy {
  std::shared_ptr<const Entry> entry;
  Instant born;
  Instant fetched;
  Instant fresh_until;
  Instant stale_until;
  bool is_shareable = false;
};

// The fleet's one right to fill a key. It is renewed while it lasts, and given back when it ends.
class Lock {
 public:
  Lock(Shelf& shelf, Query query, std::string owner);
  ~Lock() { give_up("release", Duration{0}); }

  // `variant` is the filling request's, by the terms' vary.
  Task<> store(Copy& copy, const Terms& terms, std::string variant);
  // These two let the waiters go to the origin. After a failure, what is stored stays.
  void fail();
  void refuse();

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
  Shelf(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near, std::shared_ptr<Counter> owed);

  // A fresh one, valid until the caller next waits.
  const Copy* nearby(std::string_view key, const Headers& request, Instant now);
  // Equal queries of one turn of the loop share a call.
  void look(const Query& query, Pending<Found>& found) { lookups_.add(query, {}, found); }
  // Until it is worth looking again. All waiters wake in one turn, so that they share their calls.
  void wait(Pending<bool>& woken);
  Purger& purger() { return purger_; }

 private:
  friend class Lock;

  Task<std::vector<Found>> look_up(const Query& query, std::size_t askers);
  void keep_nearby(NearCache::Ticket ticket, const Query& query, const Copy& copy);
  void wake_waiters();

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> near_;
  Purger purger_;
  std::minstd_rand random_{std::random_device{}()};
  std::vector<Completion<bool>> waiters_;
  Timer tick_;
  TurnBatcher<Query, std::monostate, Found> lookups_;
};

}  // namespace sluice::features::cache
