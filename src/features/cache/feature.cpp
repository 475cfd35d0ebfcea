#include "sluice/pipeline/feature.hpp"

#include "features/cache/admin_routes.hpp"
#include "features/cache/writer.hpp"
#include "sluice/base/crypto.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::uint64_t usual_local_size = 64 * 1024 * 1024;
constexpr std::uint64_t usual_max_size = 256 * 1024 * 1024;
constexpr Metric requests_metric{"sluice_cache_requests_total", "cache_requests",
                                 "Requests to cached routes, by what the cache did."};
constexpr Metric owed_metric{"sluice_cache_invalidations_pending", "cache_invalidations_pending",
                             "Invalidations that have yet to reach Redis.", Metric::Kind::gauge};

Value status_of(Exchange& exchange) {
  const Consulted* consulted = exchange.find<Consulted>();
  return consulted ? Value{status_names[static_cast<int>(consulted->status)]} : std::nullopt;
}

struct Report final : HeaderFilter {
  void filter_head(Exchange& exchange) const override {
    const Consulted* consulted = exchange.find<Consulted>();
    if (!consulted || exchange.is_background) return;
    exchange.response.headers.set("X-Cache", *status_of(exchange));
    counts[static_cast<int>(consulted->status)]->add();
  }

  Counts counts;
};

class Cache final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    registry.directive({"cache", any_http_level, 1, DirectiveRule::many});
    registry.directive({"cache_invalidate", {"location"}, 1, 64, true});
    registry.directive({"cache_local_size", {"http"}});
    registry.directive({"cache_max_size", {"http"}});
    for (const auto* name : {"proxy_cache_bypass", "proxy_no_cache"}) {
      registry.directive({name, any_http_level, 1, DirectiveRule::many, true});
    }
    registry.variable("cache_status", Variable::given_by(source::decision, status_of));
  }

  void configure(Loader& loader) override {
    if (const Directive* size = loader.http().find("cache_local_size")) limits_.bytes_nearby = (*size)[0].size();
    if (const Argument* size = loader.http().value("cache_max_size")) {
      limits_.bytes_in_redis = size->size();
      if (limits_.bytes_in_redis < 64 * 1024) size->fail_expecting("at least 64k");
    }
  }

  void compile(RouteBuilder& route) override {
    std::vector<Template> dropped;
    const Directive* cache = route.inherited("cache");
    const bool caches = cache && !(cache->args.size() == 1 && (*cache)[0] == "off");
    Loader& loader = route.loader();
    if (caches) {
      const Policy policy{*cache, route};
      if (route.block().name == "http") return;  // it serves nothing, so its Redis may be one that no server uses
      (policy.key_is_secret() ? places_.has_secret_keys : places_.has_plain_keys) = true;
      dropped.push_back(policy.key());
      const PerWorker<Shelf> shelf =
          shelf_in(policy.redis_name() ? redis_named(loader, *policy.redis_name(), Stored::pages)
                                       : redis_for(loader, route.block(), Stored::pages),
                   loader);
      route.wrap_content([policy, shelf](auto content) { return make_reader(policy, shelf, std::move(content)); });
      route.add_filter(FilterStage::headers, report_);
    }
    for (const Directive* directive : route.block().all("cache_invalidate")) {
      route.uses(*directive);
      for (const Argument& key : directive->args) {
        dropped.push_back(loader.compile_exact(key));
        // A key that was made from $request_uri holds a parameter as it was sent.
        if (key.text().find("arg_") != std::string::npos) dropped.push_back(loader.compile(key));
      }
      // It may be for what other gateways have stored.
      if (loader.everywhere("cache").empty() || (!caches && route.block().inherited("redis_use"))) {
        shelf_in(redis_for(loader, route.block(), Stored::pages), loader);
        places_.has_plain_keys = places_.has_secret_keys = true;
      }
    }
    if (!dropped.empty()) route.before_content(make_writer(std::move(dropped), caches, places_));
  }

  std::vector<AdminRoute> admin_routes() const override { return cache_routes(places_.shelves, report_->counts); }

 private:
  PerWorker<Shelf> shelf_in(const RedisHandle& redis, Loader& loader) {
    if (const auto known = places_.shelves.find(redis.identity); known != places_.shelves.end()) return known->second;
    for (std::size_t i = 0; i < status_names.size(); ++i) {
      report_->counts[i] = loader.metrics().series(requests_metric, {{"status", lower_case(status_names[i])}});
    }
    const Purger::Debts debts{loader.metrics().series(owed_metric),
                              loader.prefix() / "data" / ("cache-purge-" + to_hex(sha256(redis.name)).substr(0, 16))};
    const auto make = [client = redis.client, near = near_cache(loader, redis, "pages", limits_.bytes_nearby),
                       limits = limits_, debts](Worker& worker) {
      return std::make_shared<Shelf>(worker.loop(), worker.share(client), worker.share(near), limits, debts);
    };
    const std::string identity = fmt::format("{} {} {}", redis.identity, limits_.bytes_nearby, limits_.bytes_in_redis);
    return places_.shelves[redis.identity] = loader.per_worker<Shelf>(identity, make);
  }

  Shelf::Limits limits_{usual_max_size, usual_local_size};
  Places places_;
  std::shared_ptr<Report> report_ = std::make_shared<Report>();
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Cache>(); }

}  // namespace sluice::features::cache
