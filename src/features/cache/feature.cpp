#include "sluice/pipeline/feature.hpp"

#include <map>
#include <stdexcept>

#include "features/cache/admin_routes.hpp"
#include "features/cache/content_handler.hpp"
#include "features/cache/disk_zones.hpp"
#include "features/cache/invalidation_handler.hpp"
#include "features/cache/policy.hpp"
#include "features/cache/redis_store.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/partial_reply.hpp"
#include "sluice/upstream/settings.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::uint64_t default_local_size = 64 * 1024 * 1024;
constexpr std::uint64_t default_max_size = 256 * 1024 * 1024;
constexpr Metric requests_metric{"sluice_cache_requests_total", "cache_requests",
                                 "Requests to cached routes, by what the cache did."};
constexpr Metric pending_metric{"sluice_cache_invalidations_pending", "cache_invalidations_pending",
                                "Invalidations that have yet to reach Redis.", Metric::Kind::gauge};

Value basic_status_of(Exchange& exchange) {
  const RequestState* state = exchange.find<RequestState>();
  return state ? Value{status_names[static_cast<int>(basic_status(state->status))]} : std::nullopt;
}

Value status_of(Exchange& exchange) {
  const RequestState* state = exchange.find<RequestState>();
  return state ? Value{status_names[static_cast<int>(state->status)]} : std::nullopt;
}

class StatusFilter final : public HeaderFilter {
 public:
  StatusFilter(const Counts& counts, bool adds_header) : counts_(counts), adds_header_(adds_header) {}

 private:
  void filter_head(Exchange& exchange) const override {
    const RequestState* state = exchange.find<RequestState>();
    if (!state || exchange.is_background) return;
    if (adds_header_) exchange.response.headers.set("X-Cache", *basic_status_of(exchange));
    counts_[static_cast<int>(basic_status(state->status))]->add();
  }

  const Counts& counts_;
  bool adds_header_;
};

StoreChoice always(PerWorker<Store> store) {
  return [store](Exchange& exchange) { return &exchange.local(store); };
}

StoreChoice choose_zone(const Argument& name, const Named<PerWorker<Store>>& zones, Loader& loader) {
  const Template text = loader.compile(name);
  if (text.constant()) return always(zones.at(name));
  return [text, &zones](Exchange& exchange) -> Store* {
    const std::string_view wanted = text.render(exchange);
    if (wanted.empty() || wanted == "off") return nullptr;
    const PerWorker<Store>* zone = zones.find(wanted);
    if (!zone) throw std::runtime_error{fmt::format("there is no cache zone \"{}\"", wanted)};
    return &exchange.local(*zone);
  };
}

class Cache final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    declare_policy_directives(registry);
    registry.directive({"cache_invalidate", {"location"}, 1, 64, true});
    registry.directive({"cache_local_size", {"http"}});
    registry.directive({"cache_max_size", {"http"}});
    for (const std::string_view prefix : cached_protocols)
      registry.directive({upstream::directive_name(prefix, "cache_path"), {"http"}, 2, DirectiveRule::many, true});
    registry.variable("cache_status", Variable::given_by(source::decision, basic_status_of));
    registry.variable("upstream_cache_status", Variable::given_by(source::decision, status_of));
  }

  void configure(Loader& loader) override {
    if (const Directive* size = loader.http().find("cache_local_size")) limits_.local_bytes = (*size)[0].size();
    if (const Argument* size = loader.http().value("cache_max_size")) {
      limits_.redis_bytes = size->size();
      if (limits_.redis_bytes < 64 * 1024) size->fail_expecting("at least 64k");
    }
    for (const std::string_view prefix : cached_protocols) {
      const std::string name = std::string{prefix} + "cache";
      const auto& zones =
          zones_.emplace(name, read_disk_zones(name + "_path", limits_.local_bytes, loader)).first->second;
      for (const auto& [zone, store] : zones) store_set_.on_disk.push_back(store);
      for (const Directive* use : loader.everywhere(name)) {
        if ((*use)[0] != "off") choose_zone((*use)[0], zones, loader);
      }
    }
    if (!store_set_.on_disk.empty()) register_counts(loader);
    check_policy_directives(loader);
  }

  void compile(RouteBuilder& route) override {
    const std::optional<Policy> policy = read_policy(route);
    std::vector<InvalidatedKey> invalidated_keys = read_invalidations(route, policy.has_value());
    std::vector<std::string_view> reading_methods{"OPTIONS"};
    if (policy) {
      add_cache(*policy, route);
      invalidated_keys.push_back({policy->key, !policy->is_nginx_style, policy->is_nginx_style});
      reading_methods = {"GET", "HEAD", "OPTIONS"};
      if (policy->is_nginx_style)
        reading_methods.insert(reading_methods.end(), {"PROPFIND", "REPORT", "SEARCH", "QUERY"});
      if (policy->caches_post) reading_methods.emplace_back("POST");
    }
    if (!invalidated_keys.empty())
      route.before_content(
          make_invalidation_handler(std::move(invalidated_keys), std::move(reading_methods), store_set_));
  }

  std::string_view admin_role() const override { return "cache"; }

  std::vector<AdminRoute> admin_routes() const override { return cache_routes(store_set_, counts_, url_keys_); }

 private:
  void add_cache(const Policy& policy, RouteBuilder& route) {
    Loader& loader = route.loader();
    const Settings settings{policy, route};
    // The http block serves no request, and its Redis may be unused by every server.
    if (route.block().name == "http") return;
    (policy.key_is_secret ? store_set_.has_secret_keys : store_set_.has_plain_keys) = true;
    url_keys_.add(policy.key, route);
    StoreChoice store;
    if (policy.is_nginx_style) {
      store = choose_zone((*policy.directive)[0], zones_.at(policy.directive->name), loader);
    } else {
      store = always(store_for(policy.redis_name ? redis_named(loader, *policy.redis_name, Stored::pages)
                                                 : redis_for(loader, route.block(), Stored::pages),
                               loader));
    }
    route.wrap_content(
        [settings, store](auto content) { return make_content_handler(settings, store, std::move(content)); });
    route.add_filter(FilterStage::range, make_range_filter());
    route.add_filter(FilterStage::headers, std::make_shared<StatusFilter>(counts_, !policy.is_nginx_style));
  }

  std::vector<InvalidatedKey> read_invalidations(RouteBuilder& route, bool caches) {
    Loader& loader = route.loader();
    std::vector<InvalidatedKey> keys;
    for (const Directive* directive : route.whole_block().all("cache_invalidate")) {
      route.uses(*directive);
      for (const Argument& key : directive->args) {
        keys.push_back({loader.compile_exact(key)});
        // A key that was made from $request_uri holds a parameter as it was sent.
        if (key.text().find("arg_") != std::string::npos) keys.push_back({loader.compile(key)});
      }
      // A gateway that caches nothing here may still invalidate what other gateways have stored.
      if ((loader.everywhere("cache").empty() && store_set_.on_disk.empty()) ||
          (!caches && route.block().inherited("redis_use"))) {
        store_for(redis_for(loader, route.block(), Stored::pages), loader);
        store_set_.has_plain_keys = store_set_.has_secret_keys = true;
      }
    }
    return keys;
  }

  void register_counts(Loader& loader) {
    for (std::size_t i = 0; i < counts_.size(); ++i)
      counts_[i] = loader.metrics().series(requests_metric, {{"status", lower_case(status_names[i])}});
  }

  PerWorker<Store> store_for(const RedisHandle& redis, Loader& loader) {
    if (const auto known = store_set_.in_redis.find(redis.identity); known != store_set_.in_redis.end())
      return known->second;
    register_counts(loader);
    const Purger::PendingReport pending_report{
        loader.metrics().series(pending_metric),
        loader.prefix() / "data" / ("cache-purge-" + to_hex(sha256(redis.name)).substr(0, 16))};
    const auto make = [client = redis.client, near = near_cache(loader, redis, "pages", limits_.local_bytes),
                       limits = limits_, pending_report](Worker& worker) {
      return std::make_shared<RedisStore>(worker.loop(), worker.share(client), worker.share(near), limits,
                                          pending_report);
    };
    const std::string identity = fmt::format("{} {} {}", redis.identity, limits_.local_bytes, limits_.redis_bytes);
    return store_set_.in_redis[redis.identity] = loader.per_worker<Store>(identity, make);
  }

  RedisStore::Limits limits_{default_max_size, default_local_size};
  StoreSet store_set_;
  UrlKeys url_keys_;
  Counts counts_;
  std::map<std::string, Named<PerWorker<Store>>> zones_;  // The map's key is a directive that names a zone.
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Cache>(); }

}  // namespace sluice::features::cache
