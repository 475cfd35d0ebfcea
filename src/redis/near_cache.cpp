#include "sluice/redis/near_cache.hpp"

#include <atomic>

#include <fmt/core.h>

#include "redis/near_cache_group.hpp"
#include "redis/recent_entries.hpp"
#include "redis/subscription.hpp"
#include "sluice/base/text.hpp"

// An invalidation is published after its topic and a space, on a channel
// whose name holds the format's version and the database, since channels know no databases.
namespace sluice {
namespace {

using redis::Client;
using redis::NearCacheGroup;
using redis::RecentEntries;

void carry_out(std::string_view invalidation, RecentEntries& entries) {
  if (invalidation.starts_with('k')) return entries.drop(invalidation.substr(1));
  entries.drop_prefix(invalidation.starts_with('p') ? invalidation.substr(1) : "");
}

// One worker's subscription to one Redis, shared by its caches.
struct Channel {
  struct Listener {
    RecentEntries* entries;
    NearCacheGroup* group;
  };

  Channel(Loop& loop, const std::shared_ptr<Redis>& redis)
      : client(std::static_pointer_cast<Client>(redis)),
        name(fmt::format("{}invalidate:1:{}", client->prefix(), client->settings().login.database)),
        subscription(
            loop, *client, name, [this](std::string_view message) { deliver(message); },
            [this] {
              for (const auto& [topic, cache] : caches) cache.entries->doubt_all(Clock::now());
            }) {}

  void deliver(std::string_view message) {
    const auto [first, last] = caches.equal_range(take_until(message, ' '));
    for (auto cache = first; cache != last; ++cache) {
      carry_out(message, *cache->second.entries);
      cache->second.group->forget_for_outage(message, Clock::now());
    }
  }

  std::shared_ptr<Client> client;
  std::string name;
  std::multimap<std::string_view, Listener> caches;  // by topic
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
    read_mail();
    if (entries_.bytes() == 0) return nullptr;
    const Instant now = Clock::now();
    return channel_->subscription.current(now) ? entries_.find(key, now) : nullptr;
  }

  const std::any* find_last_known(std::string_view key) override {
    read_mail();
    return entries_.find_last_known(key, Clock::now());
  }

  void keep_for_outage(std::string_view key, std::any value, std::size_t bytes) override {
    group_->keep_for_outage(key, {std::move(value)}, bytes);
  }

  void keep_change_for_outage(std::string_view key, std::any value, std::size_t bytes) override {
    constexpr Duration time_to_come_back{1000};
    group_->keep_for_outage(key, {std::move(value), Clock::now() + time_to_come_back}, bytes);
  }

  std::any find_for_outage(std::string_view key) override { return group_->find_for_outage(key); }

  Ticket ticket() const override { return entries_.ticket(); }

  void store(Ticket ticket, std::string_view key, std::any value, Duration lifetime, std::size_t bytes) override {
    read_mail();
    const Instant now = Clock::now();
    if (!channel_->subscription.current(now)) return entries_.drop(key);
    entries_.store(ticket, key, std::move(value), now + lifetime, bytes);
  }

  Task<bool> invalidate(std::string_view key) override { return announce(fmt::format("k{}", key)); }
  Task<bool> invalidate_prefix(std::string_view prefix) override { return announce(fmt::format("p{}", prefix)); }
  void invalidate_here(std::string_view key) override { group_->post('k' + std::string{key}); }
  RedisWords announcement(std::string_view key) const override {
    return {channel_->name, fmt::format("{} k{}", topic_, key)};
  }

 private:
  void read_mail() {
    if (!inbox_.has_mail) return;
    for (const std::string& invalidation : group_->collect(inbox_)) carry_out(invalidation, entries_);
  }

  Task<bool> announce(std::string invalidation) {
    group_->post(invalidation);
    RedisWords command;
    command.add("PUBLISH").add(channel_->name).add(topic_ + ' ' + invalidation);
    // Any node of a cluster will do, and the one that holds the key has just been reached.
    const RedisResult result = co_await channel_->client->call(command, std::string_view{invalidation}.substr(1));
    co_return result.ok();
  }

  std::shared_ptr<Channel> channel_;
  std::shared_ptr<NearCacheGroup> group_;
  std::string topic_;
  RecentEntries entries_;
  decltype(Channel::caches)::iterator place_;
  NearCacheGroup::Inbox inbox_;
};

}  // namespace

PerWorker<NearCache> near_cache(Loader& loader, const RedisHandle& redis, std::string_view topic,
                                std::size_t most_bytes) {
  const auto channel = loader.per_worker<Channel>(redis.identity, [client = redis.client](Worker& worker) {
    return std::make_shared<Channel>(worker.loop(), worker.share(client));
  });
  const std::string key = fmt::format("{} {}", redis.identity, topic);
  const auto group = loader.shared<NearCacheGroup>(key, [] { return std::make_shared<NearCacheGroup>(); });
  return loader.per_worker<NearCache>(
      fmt::format("{} {}", key, most_bytes), [channel, group, name = std::string{topic}, most_bytes](Worker& worker) {
        return std::make_shared<SubscribedCache>(worker.share(channel), group, name, most_bytes);
      });
}

}  // namespace sluice
