#include "redis/feature.hpp"

#include <nlohmann/json.hpp>

#include "redis/client.hpp"
#include "redis/private_server.hpp"

namespace sluice::redis {
namespace {

RedisHandle handle_for(Settings settings, Loader& loader) {
  const std::string identity = settings.identity;
  const auto deployment = loader.shared<Deployment>(
      identity, [&] { return std::make_shared<Deployment>(std::move(settings), loader.metrics()); });
  const auto client = loader.per_worker<Redis>(
      identity, [deployment](Worker& worker) { return Client::make(worker.loop(), deployment); });
  return {client, deployment->settings.name, identity};
}

class Catalog final : public Feature, public StatusSource {
 public:
  void declare(Registry& registry) override {
    Settings::declare(registry);
    registry.setting("redis_use");
  }

  void configure(Loader& loader) override {
    for (const Directive* block : loader.http().all("redis")) {
      all_.push_back(named_.add((*block)[0], handle_for(Settings::read(*block, loader), loader)));
    }
    for (const Directive* use : loader.everywhere("redis_use")) named_.at((*use)[0]);
  }

  void start() override {
    if (private_server_) private_server_->start();
  }

  void report(nlohmann::json& status, Worker& worker) const override {
    nlohmann::json& all = status["redis"] = nlohmann::json::object();
    for (const RedisHandle& redis : all_) static_cast<Client&>(worker.get(redis.client)).report(all[redis.name]);
  }

  RedisHandle used_by(const Directive& block, Loader& loader) {
    if (const Directive* use = block.inherited("redis_use")) return named_.at((*use)[0]);
    if (all_.empty()) add_private_server(loader);
    return all_.front();
  }

 private:
  void add_private_server(Loader& loader) {
    const std::filesystem::path folder = loader.prefix() / "data";
    private_server_ = loader.shared<PrivateServer>("", [&] { return std::make_shared<PrivateServer>(folder); });
    Settings settings{.name = "private", .identity = "private"};
    settings.addresses.push_back({{.path = private_server_->socket_path()}, "data/redis.sock"});
    // It shares its disk with everything else on the machine, and a slow fsync can hold it up.
    settings.timeout = Duration{2000};
    all_.push_back(handle_for(std::move(settings), loader));
  }

  Named<RedisHandle> named_{"redis"};
  std::vector<RedisHandle> all_;  // in the file's order
  std::shared_ptr<PrivateServer> private_server_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Catalog>(); }

}  // namespace sluice::redis

sluice::RedisHandle sluice::redis_for(Loader& loader, const Directive& block) {
  return loader.providers<redis::Catalog>().at(0)->used_by(block, loader);
}
