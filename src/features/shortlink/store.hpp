#pragma once

#include <memory>

#include "features/shortlink/keys.hpp"
#include "features/shortlink/link.hpp"
#include "sluice/http/error.hpp"
#include "sluice/net/batcher.hpp"
#include "sluice/redis/near_cache.hpp"

namespace sluice::features::shortlink {

inline constexpr Error link_not_found{404, "link_not_found", "short code not found"};

struct Found {
  bool available = false;  // whether Redis answered
  std::shared_ptr<const Link> link;
  bool used_up = false;     // if that is known
  bool is_retired = false;  // its link expired long ago, and only its code is kept
};

struct Usage {
  bool has_used_up(const Link& link) const {
    return link.max_visits != 0 && std::max(visits, clicks) >= link.max_visits;
  }

  std::int64_t clicks = 0;
  std::int64_t bot_clicks = 0;
  std::int64_t visits = 0;  // taken against a cap
};

// One worker's way to the links in one Redis. Arguments must last until the task ends.
class Store {
 public:
  enum class Result { done, refused, missing, unavailable };
  // Changes a copy of the link, or gives false to delete it. It may be asked more than once, and may throw.
  using Change = std::function<bool(Link&)>;

  Store(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> cache);

  Redis& redis() const { return *redis_; }
  const Keys& keys() const { return keys_; }

  // Null unless the near cache knows.
  const Found* recall(std::string_view code) { return std::any_cast<Found>(cache_->find(code)); }
  // From Redis, and remembered. If Redis fails, the link as it was last known, or else nothing available.
  Task<Found> fetch(std::string_view code);
  // From Redis alone.
  Task<Found> load(std::string_view code);
  // The same, but it waits until the link is as safe as a new one.
  Task<Found> load_durably(std::string_view code);
  Task<std::optional<Usage>> usage(std::string_view code);

  // Refused if the code is taken.
  Task<Result> insert(const Link& link, std::int64_t clicks);
  Task<Result> change(std::string_view code, const Change& change);
  // Removes a link that has been expired since then, and keeps its code from being taken. Refused if it has not.
  Task<Result> retire(std::string_view code, std::int64_t since);
  // Frees the code of a link that has been retired.
  Task<Result> free_code(std::string_view code);
  // Refused if the link has no visit left.
  Task<Result> use_visit(std::shared_ptr<const Link> link, bool take);

 private:
  struct Insertion {
    Link link;
    std::int64_t clicks;
  };

  Task<RedisResult> get(std::string_view code);
  // Its outcome is unknown unless the write is safe.
  Task<RedisResult> write(const RedisScript& script, const RedisWords& keys, const RedisWords& arguments,
                          bool adds_data);
  RedisWords keys_to_change(std::string_view code) const;
  Task<std::vector<Result>> insert_all(const std::vector<Insertion>& insertions);
  void remember(NearCache::Ticket ticket, std::string_view code, const Found& found, Duration lifetime);

  std::shared_ptr<Redis> redis_;
  std::shared_ptr<NearCache> cache_;
  Keys keys_;
  Batcher<int, Insertion, Result> insertions_;
};

}  // namespace sluice::features::shortlink
