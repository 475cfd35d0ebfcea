#pragma once

#include <memory>

#include "features/shortlink/keys.hpp"
#include "features/shortlink/link.hpp"
#include "sluice/http/error.hpp"
#include "sluice/net/batcher.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::shortlink {

inline constexpr Error link_not_found{404, "link_not_found", "short code not found"};

struct LinkLookup {
  bool is_unknown() const { return available && !link && !is_retired && alias_of.empty(); }

  bool available = false;  // This is false if Redis failed, or held something that is not a link.
  std::shared_ptr<const Link> link;
  bool used_up = false;     // This is true only once a visit has been refused.
  bool is_retired = false;  // The link expired long ago, and only a tombstone reserves its code.
  std::string alias_of;     // For an alias, this is the id of its link, followed by that link's stored name.
};

struct Usage {
  bool has_used_up(const Link& link) const {
    return link.max_visits != 0 && std::max(visits, clicks) >= link.max_visits;
  }

  std::int64_t clicks = 0;
  std::int64_t bot_clicks = 0;
  std::int64_t visits = 0;  // These visits were counted against max_visits.
};

// One worker's access to the links in one Redis. Arguments must outlive the returned task.
class LinkStore {
 public:
  enum class Result { done, refused, missing, unavailable };
  // A callback that edits a copy of the link, or returns false to delete the link. It may run more than once, and may
  // throw.
  using Change = std::function<bool(Link&)>;

  LinkStore(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> cache);

  Redis& redis() const { return *redis_; }
  const Keys& keys() const { return keys_; }

  // The lookups follow an alias. This one returns the near cache's entry, or null if there is none.
  const LinkLookup* find_cached(std::string_view code);
  // Loads a link from Redis and caches the result. If Redis fails, returns the last known link if there is one.
  Task<LinkLookup> fetch(std::string_view code);
  // Whether Redis had no such link when this worker last asked.
  bool was_unknown(std::string_view code);
  // Loads a link from Redis, bypassing the cache.
  Task<LinkLookup> load(std::string_view code);
  // Loads a link from Redis, and waits until the link is as durable as a newly created link.
  Task<LinkLookup> load_durably(std::string_view code);
  Task<std::optional<Usage>> usage(std::string_view code);

  // Stores a new link. The result is `refused` if the code is taken.
  Task<Result> insert(const Link& link, std::int64_t clicks);
  // The result is `refused` if the name is taken, other than by this same alias.
  Task<Result> insert_alias(std::string_view name, const Link& link);
  // Takes an alias back, unless the link has come to list it.
  Task<> withdraw_alias(std::string_view name, const Link& link);
  Task<Result> change(std::string_view code, const Change& change);
  // Replaces a link with a tombstone that reserves its code. The result is `refused` if the link had not expired by the
  // time `since`, or has a fallback.
  Task<Result> retire(std::string_view code, std::int64_t since);
  // Frees the name of a link that has been retired, or an alias whose link has gone.
  Task<Result> free_name(std::string_view code);
  // Checks that the link has a visit left, and uses the visit if `take` is set. The result is `refused` if none is
  // left.
  Task<Result> use_visit(std::shared_ptr<const Link> link, bool take);

 private:
  // A link that waits to be stored, already encoded, which is cheaper than a copy of it.
  struct Insertion {
    std::string name;
    std::size_t partition;
    std::string value;
    std::string record;  // This is insert.lua's record, without the positions of the keys.
    bool expires;
    bool has_clicks;
  };

  Task<RedisResult> get(std::string_view code);
  Task<LinkLookup> load_record(std::string_view code);
  Task<LinkLookup> fetch_record(std::string_view code);
  // Runs a script durably. The outcome is reported as unknown if the write could still be lost.
  Task<RedisResult> write(const RedisScript& script, const RedisWords& keys, const RedisWords& arguments,
                          bool adds_data);
  RedisWords keys_to_change(std::string_view code) const;
  Task<std::vector<Result>> insert_all(const std::vector<Insertion>& insertions);
  void add_to_cache(NearCache::Ticket ticket, std::string_view code, const LinkLookup& found, Duration lifetime);

  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> cache_;
  Keys keys_;
  Batcher<int, Insertion, Result> insertions_;
};

}  // namespace sluice::features::shortlink
