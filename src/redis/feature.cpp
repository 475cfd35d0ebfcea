#include "redis/feature.hpp"

#include <unistd.h>

#include <deque>
#include <fstream>

#include <nlohmann/json.hpp>

#include "redis/append_only_files.hpp"
#include "redis/client.hpp"
#include "redis/placements.hpp"
#include "redis/private_server.hpp"

namespace sluice::redis {
namespace {

constexpr std::string_view private_cache_name = "private-cache";

// Returns half of the machine's or container's memory, which leaves room for the fork that rewrites the file.
std::uint64_t default_private_memory() {
  std::uint64_t most = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * ::sysconf(_SC_PAGESIZE);
  std::uint64_t of_container = 0;
  if (std::ifstream{"/sys/fs/cgroup/memory.max"} >> of_container) most = std::min(most, of_container);
  return most / 2;
}

RedisHandle handle_for(const std::shared_ptr<Deployment>& deployment, std::string_view use, Loader& loader) {
  const std::string identity = deployment->settings.identity + std::string{use};
  const auto client = loader.per_worker<Redis>(
      identity, [deployment](Worker& worker) { return Client::make(worker.loop(), deployment); });
  return {client, deployment->settings.name, identity};
}

class RedisFeature final : public Feature, public StatusSource {
 public:
  void declare(Registry& registry) override {
    Settings::declare(registry);
    registry.setting("redis_use");
    registry.directive({"redis_private_max_memory", {"http"}});
  }

  void configure(Loader& loader) override {
    placements_.emplace(loader.prefix() / "data");
    for (const Directive* block : loader.http().all("redis")) {
      const Entry& entry = add(Settings::read(*block, loader), nullptr, loader);
      named_.add((*block)[0], &entry);
      if (!first_) first_ = &entry;
    }
    for (const Directive* use : loader.everywhere("redis_use")) find((*use)[0]);
    const Argument* memory = loader.http().value("redis_private_max_memory");
    private_memory_ = memory ? memory->size() : default_private_memory();
    if (memory && private_memory_ < 4 * 1024 * 1024) memory->fail_expecting("at least 4m");
  }

  void start() override {
    for (const auto& server : private_servers_) server->start(private_memory_);
    for (const Entry& entry : entries_) {
      if (entry.deployment->disk) entry.deployment->disk->start();
    }
    placements_->save();
  }

  void report(nlohmann::json& status, Worker& worker) const override {
    nlohmann::json& all = status["redis"] = nlohmann::json::object();
    for (const auto& [deployment, redis] : entries_) {
      static_cast<Client&>(worker.get(redis.client)).report(all[redis.name]);
      deployment->alerts.report(all[redis.name]);
    }
  }

  std::string name_for(const Directive& block) const {
    if (const Argument* name = block.inherited_value("redis_use")) return name->text();
    return first_ ? first_->handle.name : std::string{private_name};
  }

  // Returns the named Redis, or the default if `name` is null. If `user` is given, the placement of that block's data
  // is checked and recorded.
  RedisHandle use(const Argument* name, Stored what, const Directive* user, Loader& loader) {
    const Entry* declared = name ? find(*name) : first_;
    const Entry& entry = declared ? *declared : private_entry(what, loader);
    if (what == Stored::pages) return declared ? handle_for(entry.deployment, " pages", loader) : entry.handle;
    entry.deployment->holds_more_than_pages = true;
    if (what == Stored::links || what == Stored::sales || what == Stored::consumers)
      entry.deployment->holds_durable_data = true;
    if (what != Stored::transient && user) placements_->place(what, entry.deployment->settings, *user);
    return entry.handle;
  }

 private:
  struct Entry {
    std::shared_ptr<Deployment> deployment;
    RedisHandle handle;
  };

  // Returns null for the private server.
  const Entry* find(const Argument& name) const {
    return name == private_name && !named_.find(private_name) ? nullptr : named_.at(name);
  }

  const Entry& add(Settings settings, const std::shared_ptr<DiskSync>& disk, Loader& loader) {
    const std::string identity = settings.identity;
    const auto deployment = loader.shared<Deployment>(
        identity, [&] { return std::make_shared<Deployment>(std::move(settings), loader.metrics(), disk); });
    return entries_.emplace_back(Entry{deployment, handle_for(deployment, "", loader)});
  }

  const Entry& private_entry(Stored what, Loader& loader) {
    const bool is_cache = what == Stored::pages;
    const std::string name{is_cache ? private_cache_name : private_name};
    const auto known = std::ranges::find(entries_, name, [](const Entry& entry) { return entry.handle.identity; });
    if (known != entries_.end()) return *known;
    const std::filesystem::path folder = loader.prefix() / "data";
    const auto& server = private_servers_.emplace_back(loader.shared<PrivateServer>(name, [&] {
      return std::make_shared<PrivateServer>(folder, is_cache ? PrivateServer::Kind::cache : PrivateServer::Kind::data);
    }));
    Settings settings{.name = name, .identity = name};
    const std::filesystem::path socket = server->socket_path();
    settings.addresses.push_back({{.path = socket}, "data" / socket.filename()});
    // The timeout is long because the private server shares its disk and processors with the whole machine.
    settings.timeout = Duration{2000};
    return add(std::move(settings), is_cache ? nullptr : std::make_shared<DiskSync>(append_only_folder(folder)),
               loader);
  }

  std::deque<Entry> entries_;
  Named<const Entry*> named_{"redis"};
  const Entry* first_ = nullptr;
  std::optional<Placements> placements_;
  std::uint64_t private_memory_ = 0;
  std::vector<std::shared_ptr<PrivateServer>> private_servers_;
};

RedisFeature& feature_of(Loader& loader) { return *loader.providers<RedisFeature>().at(0); }

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<RedisFeature>(); }

}  // namespace sluice::redis

namespace sluice {

RedisHandle redis_for(Loader& loader, const Directive& block, Stored what) {
  return redis::feature_of(loader).use(block.inherited_value("redis_use"), what, &block, loader);
}

RedisHandle redis_named(Loader& loader, const Argument& name, Stored what) {
  return redis::feature_of(loader).use(&name, what, nullptr, loader);
}

std::string redis_name_for(Loader& loader, const Directive& block) { return redis::feature_of(loader).name_for(block); }

}  // namespace sluice
