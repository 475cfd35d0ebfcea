#include "sluice/redis/near_cache.hpp"

#include <atomic>

#include <fmt/core.h>

#include "redis/near_cache_entries.hpp"
#include "redis/near_cache_group.hpp"
#include "redis/subscription.hpp"
#include "sluice/base/text.hpp"

// An invalidation is published as "TOPIC kKEY" or "TOPIC pPREFIX". The channel's name holds the format's version and
// the database number, because all databases share their channels.
namespace sluice {
namespace {

using redis::Client;
using redis::Invalidation;
using redis::NearCacheEntries;
using redis::NearCacheGroup;

void drop_entries(const Invalidation& invalidation, NearCacheEntries& entries) {
  if (invalidation.scope == Invalidation::Scope::key) return entries.drop(invalidation.text);
  entries.drop_prefix(invalidation.text);
}

// One worker's subscription to one Redis, shared by its caches.
struct Channel {
  struct Listener {
    NearCacheEntries* entries;
    NearCacheGroup* group;
  };

  Channel(Loop& loop, const std::shared_ptr<Redis>& redis)
      : client(std::static_pointer_cast<Client>(redis)),
        name(fmt::format("{}invalidate:1:{}", client->prefix(), client->settings().login.database)),
        subscription(
            loop, *client, name, [this](std::string_view message) { deliver(message); },
            [this] {
              for (const auto& [topic, cache] : caches) cache.entries->mark_all_stale(Clock::now());
            }) {}

  void deliver(std::string_view message) {
    const auto [first, last] = caches.equal_range(take_until(message, ' '));
    const Invalidation invalidation = Invalidation::decode(message);
    for (auto cache = first; cache != last; ++cache) {
      drop_entries(invalidation, *cache->second.entries);
      cache->second.group->forget_for_outage(invalidation, Clock::now());
    }
  }

  std::shared_ptr<Client> client;
  std::string name;
  std::multimap<std::string_view, Listener> caches;  // The key is the topic.
  redis::Subscription subscription;
};

class SubscribedCache final : public NearCache {
 public:
  SubscribedCache(std::shared_ptr<Channel> channel, std::shared_ptr<NearCacheGroup> group, std::string topic,
                  std::size_t most_bytes)
      : channel_(std::move(channel)),
        group_(std::move(group)),
        topic_(std::move(topic)),
        entries_(most_bytes),
        place_(channel_->caches.emplace(topic_, Channel::Listener{&entries_, group_.get()})) {
    group_->join(inbox_);
  }

  ~SubscribedCache() override {
    group_->leave(inbox_);
    channel_->caches.erase(place_);
  }

  const std::any* find(std::string_view key) override {
    apply_pending_invalidations();
    if (entries_.bytes() == 0) return nullptr;
    const Instant now = Clock::now();
    return channel_->subscription.current(now) ? entries_.find(key, now) : nullptr;
  }

  const std::any* find_last_known(std::string_view key) override {
    apply_pending_invalidations();
    return entries_.find_last_known(key, Clock::now());
  }

  void keep_for_outage(std::string_view key, std::any value, std::size_t bytes) override {
    group_->keep_for_outage(key, {std::move(value)}, bytes);
  }

  void keep_change_for_outage(std::string_view key, std::any value, std::size_t bytes) override {
    constexpr Duration echo_time{1000};
    group_->keep_for_outage(key, {std::move(value), Clock::now() + echo_time}, bytes);
  }

  std::any find_for_outage(std::string_view key) override { return group_->find_for_outage(key); }

  Ticket ticket() const override { return entries_.ticket(); }

  void store(Ticket ticket, std::string_view key, std::any value, Duration lifetime, std::size_t bytes) override {
    apply_pending_invalidations();
    const Instant now = Clock::now();
    if (!channel_->subscription.current(now)) return entries_.drop(key);
    entries_.store(ticket, key, std::move(value), now + lifetime, bytes);
  }

  Task<bool> invalidate(std::string_view key) override {
    return announce({Invalidation::Scope::key, std::string{key}});
  }
  Task<bool> invalidate_prefix(std::string_view prefix) override {
    return announce({Invalidation::Scope::prefix, std::string{prefix}});
  }
  void invalidate_here(std::string_view key) override { group_->post({Invalidation::Scope::key, std::string{key}}); }
  RedisWords announcement(std::string_view key) const override {
    return {channel_->name, message_for({Invalidation::Scope::key, std::string{key}})};
  }

 private:
  std::string message_for(const Invalidation& invalidation) const { return topic_ + ' ' + invalidation.encode(); }

  void apply_pending_invalidations() {
    if (!inbox_.has_pending) return;
    for (const Invalidation& invalidation : group_->collect(inbox_)) drop_entries(invalidation, entries_);
  }

  Task<bool> announce(Invalidation invalidation) {
    group_->post(invalidation);
    RedisWords command;
    command.add("PUBLISH").add(channel_->name).add(message_for(invalidation));
    // Any Cluster node can publish. The key's node is chosen because the caller has just reached it.
    const RedisResult result = co_await channel_->client->call(command, invalidation.text);
    co_return result.ok();
  }

  std::shared_ptr<Channel> channel_;
  std::shared_ptr<NearCacheGroup> group_;
  std::string topic_;
  NearCacheEntries entries_;
  decltype(Channel::caches)::iterator place_;
  NearCacheGroup::Inbox inbox_;
};

}  // namespace

PerWorker<NearCache> near_cache(Loader& loader, const RedisHandle& redis, std::string_view topic,
                                std::size_t most_bytes, std::size_t outage_bytes) {
  const auto channel = loader.per_worker<Channel>(redis.identity, [client = redis.client](Worker& worker) {
    return std::make_shared<Channel>(worker.loop(), worker.share(client));
  });
  const std::string key = fmt::format("{} {}", redis.identity, topic);
  const auto group =
      loader.shared<NearCacheGroup>(key, [outage_bytes] { return std::make_shared<NearCacheGroup>(outage_bytes); });
  return loader.per_worker<NearCache>(
      fmt::format("{} {}", key, most_bytes), [channel, group, name = std::string{topic}, most_bytes](Worker& worker) {
        return std::make_shared<SubscribedCache>(worker.share(channel), group, name, most_bytes);
      });
}

}  // namespace sluice
