#include "sluice/pipeline/feature.hpp"

#include "features/cache/admin_routes.hpp"
#include "features/cache/invalidation_handler.hpp"
#include "sluice/base/crypto.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::uint64_t default_local_size = 64 * 1024 * 1024;
constexpr std::uint64_t default_max_size = 256 * 1024 * 1024;
constexpr Metric requests_metric{"sluice_cache_requests_total", "cache_requests",
                                 "Requests to cached routes, by what the cache did."};
constexpr Metric pending_metric{"sluice_cache_invalidations_pending", "cache_invalidations_pending",
                                "Invalidations that have yet to reach Redis.", Metric::Kind::gauge};

Value status_of(Exchange& exchange) {
  const RequestState* state = exchange.find<RequestState>();
  return state ? Value{status_names[static_cast<int>(state->status)]} : std::nullopt;
}

struct StatusFilter final : HeaderFilter {
  void filter_head(Exchange& exchange) const override {
    const RequestState* state = exchange.find<RequestState>();
    if (!state || exchange.is_background) return;
    exchange.response.headers.set("X-Cache", *status_of(exchange));
    counts[static_cast<int>(state->status)]->add();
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
    if (const Directive* size = loader.http().find("cache_local_size")) limits_.local_bytes = (*size)[0].size();
    if (const Argument* size = loader.http().value("cache_max_size")) {
      limits_.redis_bytes = size->size();
      if (limits_.redis_bytes < 64 * 1024) size->fail_expecting("at least 64k");
    }
  }

  void compile(RouteBuilder& route) override {
    std::vector<Template> invalidated_keys;
    const Directive* cache = route.inherited("cache");
    const bool caches = cache && !(cache->args.size() == 1 && (*cache)[0] == "off");
    Loader& loader = route.loader();
    if (caches) {
      const Settings settings{*cache, route};
      // The http block serves no request, and its Redis may be unused by every server.
      if (route.block().name == "http") return;
      (settings.key_is_secret() ? store_set_.has_secret_keys : store_set_.has_plain_keys) = true;
      invalidated_keys.push_back(settings.key());
      const PerWorker<Store> store =
          store_for(settings.redis_name() ? redis_named(loader, *settings.redis_name(), Stored::pages)
                                          : redis_for(loader, route.block(), Stored::pages),
                    loader);
      route.wrap_content(
          [settings, store](auto content) { return make_content_handler(settings, store, std::move(content)); });
      route.add_filter(FilterStage::headers, status_filter_);
    }
    for (const Directive* directive : route.block().all("cache_invalidate")) {
      route.uses(*directive);
      for (const Argument& key : directive->args) {
        invalidated_keys.push_back(loader.compile_exact(key));
        // A key that was made from $request_uri holds a parameter as it was sent.
        if (key.text().find("arg_") != std::string::npos) invalidated_keys.push_back(loader.compile(key));
      }
      // A gateway that caches nothing here may still invalidate what other gateways have stored.
      if (loader.everywhere("cache").empty() || (!caches && route.block().inherited("redis_use"))) {
        store_for(redis_for(loader, route.block(), Stored::pages), loader);
        store_set_.has_plain_keys = store_set_.has_secret_keys = true;
      }
    }
    if (!invalidated_keys.empty())
      route.before_content(make_invalidation_handler(std::move(invalidated_keys), caches, store_set_));
  }

  std::vector<AdminRoute> admin_routes() const override {
    return cache_routes(store_set_.stores, status_filter_->counts);
  }

 private:
  PerWorker<Store> store_for(const RedisHandle& redis, Loader& loader) {
    if (const auto known = store_set_.stores.find(redis.identity); known != store_set_.stores.end())
      return known->second;
    for (std::size_t i = 0; i < status_names.size(); ++i) {
      status_filter_->counts[i] = loader.metrics().series(requests_metric, {{"status", lower_case(status_names[i])}});
    }
    const Purger::PendingReport pending_report{
        loader.metrics().series(pending_metric),
        loader.prefix() / "data" / ("cache-purge-" + to_hex(sha256(redis.name)).substr(0, 16))};
    const auto make = [client = redis.client, near = near_cache(loader, redis, "pages", limits_.local_bytes),
                       limits = limits_, pending_report](Worker& worker) {
      return std::make_shared<Store>(worker.loop(), worker.share(client), worker.share(near), limits, pending_report);
    };
    const std::string identity = fmt::format("{} {} {}", redis.identity, limits_.local_bytes, limits_.redis_bytes);
    return store_set_.stores[redis.identity] = loader.per_worker<Store>(identity, make);
  }

  Store::Limits limits_{default_max_size, default_local_size};
  StoreSet store_set_;
  std::shared_ptr<StatusFilter> status_filter_ = std::make_shared<StatusFilter>();
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Cache>(); }

}  // namespace sluice::features::cache
