#include "sluice/feature.hpp"

#include "features/cache/admin_routes.hpp"
#include "features/cache/writer.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::uint64_t usual_local_size = 64 * 1024 * 1024;
constexpr Duration usual_local_ttl{10'000};
constexpr Metric requests_metric{"sluice_cache_requests_total", "cache_requests",
                                 "Requests to cached routes, by what the cache did."};
constexpr Metric owed_metric{"sluice_cache_invalidations_pending", "cache_invalidations_pending",
                             "Invalidations that have yet to reach Redis.", Metric::Kind::gauge};

Value status_of(Exchange& exchange) {
  const Consulted* consulted = exchange.find<Consulted>();
  return consulted ? Value{status_names[static_cast<int>(consulted->status)]} : std::nullopt;
}

struct Report final : Hook {
  void run(Exchange& exchange) const override {
    const Consulted* consulted = exchange.find<Consulted>();
    if (!consulted) return;
    exchange.response.headers.set("X-Cache", *status_of(exchange));
    counts[static_cast<int>(consulted->status)]->add();
  }

  Counts counts;
};

Policy read_policy(const Directive& directive, Loader& loader) {
  const Options options{directive, 0, {"key=", "ttl=", "negative_ttl=", "stale=", "local_ttl=", "authorized"}};
  const auto time = [&options](std::string_view name, Duration otherwise) {
    return options.has(name) ? options.find(name)->duration() : otherwise;
  };
  const Argument& ttl = options.required("ttl");
  if (ttl.duration() == Duration{0}) ttl.fail_expecting("a time of at least 1ms");
  return {loader.compile(options.required("key")),
          {ttl.duration(), time("negative_ttl", {}), time("stale", {}), time("local_ttl", usual_local_ttl)},
          options.has("authorized")};
}

class Cache final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    registry.directive({"cache", any_http_level, 1, DirectiveRule::many});
    registry.directive({"cache_invalidate", {"location"}, 1, 64, true});
    registry.directive({"cache_local_size", {"http"}});
    registry.variable("cache_status", {status_of});
  }

  void configure(Loader& loader) override {
    if (const Directive* size = loader.http().find("cache_local_size")) local_size_ = (*size)[0].size();
  }

  void compile(RouteBuilder& route) override {
    std::vector<Template> dropped;
    const Directive* cache = route.inherited("cache");
    const bool caches = cache && !(cache->args.size() == 1 && (*cache)[0] == "off");
    if (caches) {
      const Policy policy = read_policy(*cache, route.loader());
      if (route.block().name == "http") return;  // it serves nothing, so its Redis may be one that no server uses
      dropped.push_back(policy.key);
      route.wrap_content(
          [policy, shelf = shelf_of(route)](auto content) { return make_reader(policy, shelf, std::move(content)); });
      route.on_reply_head(report_);
    }
    for (const Directive* directive : route.block().all("cache_invalidate")) {
      route.uses(*directive);
      for (const Argument& key : directive->args) dropped.push_back(route.loader().compile(key));
    }
    if (!dropped.empty()) route.before_content(make_writer(std::move(dropped), caches, shelf_of(route)));
  }

  std::vector<AdminRoute> admin_routes() const override { return cache_routes(shelves_, report_->counts); }

 private:
  PerWorker<Shelf> shelf_of(RouteBuilder& route) {
    Loader& loader = route.loader();
    const RedisHandle redis = redis_for(loader, route.block());
    if (const auto known = shelves_.find(redis.identity); known != shelves_.end()) return known->second;
    for (std::size_t i = 0; i < status_names.size(); ++i) {
      report_->counts[i] = loader.metrics().series(requests_metric, {{"status", lower_case(status_names[i])}});
    }
    const auto make = [client = redis.client, near = near_cache(loader, redis, "cache", local_size_),
                       owed = loader.metrics().series(owed_metric)](Worker& worker) {
      return std::make_shared<Shelf>(worker.loop(), worker.share(client), worker.share(near), owed);
    };
    return shelves_[redis.identity] = loader.per_worker<Shelf>(fmt::format("{} {}", redis.identity, local_size_), make);
  }

  std::uint64_t local_size_ = usual_local_size;
  Shelves shelves_;
  std::shared_ptr<Report> report_ = std::make_shared<Report>();
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Cache>(); }

}  // namespace sluice::features::cache
