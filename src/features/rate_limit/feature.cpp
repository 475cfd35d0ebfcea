#include "sluice/pipeline/feature.hpp"

#include <set>

#include <fmt/core.h>

#include "features/rate_limit/admin_routes.hpp"
#include "features/rate_limit/exported_limiter.hpp"
#include "features/rate_limit/header_filter.hpp"
#include "features/rate_limit/limit_handler.hpp"
#include "features/rate_limit/nginx_limit_handler.hpp"
#include "features/rate_limit/nginx_limits.hpp"
#include "features/rate_limit/simulation.hpp"
#include "features/rate_limit/variables.hpp"

namespace sluice::features::rate_limit {
namespace {

struct ZoneList {
  const Directive* source;
  std::vector<const Zone*> zones;
};

class RateLimit final : public Feature, public AdminRoutes, public LimitZones {
 public:
  void declare(Registry& registry) override {
    registry.directive({"rate_limit_zone", {"http"}, 2, DirectiveRule::many, true});
    registry.directive({"rate_limit", any_http_level, 1, DirectiveRule::many, true});
    registry.setting("rate_limit_headers");
    registry.directive({"rate_limit_response", any_http_level, 1, 2});
    declare_variables(registry);
    NginxLimits::declare(registry);
  }

  void configure(Loader& loader) override {
    for (const auto* kind : {"rate_limit_zone", "limit_req_zone", "limit_conn_zone"}) {
      for (const Directive* directive : loader.http().all(kind)) {
        Zone& zone = zones_.add(zone_name_of(*directive), Zone{*directive, loader});
        if (zone.is_nginx_zone()) NginxLimits::complete(zone, loader);
        if (zone.redis_name) redis_named(loader, *zone.redis_name);
      }
    }
    collect_users(loader.http());
  }

  void compile(RouteBuilder& route) override {
    NginxLimits::compile(route, zones_, [&](const Zone& zone) -> ZoneStorage& { return storage_for(zone, route); });
    const auto list = lists_.of(route, [this](Directives listed) { return read_list(listed); });
    std::optional<FixedReply> refusal;
    if (const Directive* response = route.inherited("rate_limit_response")) refusal.emplace(*response, route.loader());
    const Directive* headers = route.inherited("rate_limit_headers");
    const std::size_t families = headers ? (*headers)[0].one_of({"off", "ietf", "legacy", "both"}) : 3;
    if (!list || list->zones.empty() || route.block().name == "http") return;

    const Sources checks = checks_in(route.block(), route.loader());
    std::map<AccessStage, std::vector<const ZoneStorage*>> stages;
    std::set<std::pair<AccessStage, std::string>> steps;
    for (const Zone* zone : list->zones) {
      route.uses(*zone->source);
      const ZoneStorage& storage = storage_for(*zone, route);
      // Zones of the same access stage are decided together, in one call to Redis.
      const bool waits = zone->needs_identity() && (checks & source::authentication);
      const AccessStage stage = waits ? AccessStage::identified : AccessStage::anonymous;
      stages[stage].push_back(&storage);
      if (zone->sources() & checks & source::script) {
        stages[AccessStage::after_scripts].push_back(&storage);
        steps.emplace(AccessStage::after_scripts, storage.redis_name);
      }
      if (storage.redis_limits || stage != AccessStage::anonymous) steps.emplace(stage, storage.redis_name);
    }
    for (const Zone* zone : list->zones) {
      storages_.at(zone).decided_with_others |= list->zones.size() > 1;
      storages_.at(zone).decided_in_steps |= steps.size() > 1;
    }
    for (auto& [stage, storages] : stages) {
      const bool script_follows = stage != AccessStage::after_scripts && stages.contains(AccessStage::after_scripts);
      route.guard(std::make_shared<LimitHandler>(std::move(storages), refusal, script_follows), *list->source, stage);
    }
    if (families != 0)
      route.add_filter(FilterStage::headers,
                       std::make_shared<LimitHeaderFilter>((families & 1) != 0, (families & 2) != 0));
  }

  void start() override {
    for (const auto& [zone, storage] : storages_) storage.local->set_size(zone->local_bytes);
  }

  std::string_view admin_role() const override { return "limits"; }

  std::vector<AdminRoute> admin_routes() const override { return limit_routes(zones_, storages_); }

  StringMap<std::shared_ptr<const Limiter>> limiters(RouteBuilder& route) override {
    StringMap<std::shared_ptr<const Limiter>> all;
    for (const auto& [name, zone] : zones_)
      all.emplace(name, std::make_shared<ExportedLimiter>(storage_for(zone, route)));
    return all;
  }

  void refund(Exchange& exchange) const override {
    if (const Decision* decision = Decisions::of(exchange)) decision->refund_in_background();
    refund_nginx_limits(exchange);
  }

  std::unique_ptr<LimitSimulation> simulate() const override {
    std::vector<const Zone*> zones;
    for (const auto& [name, zone] : zones_) zones.push_back(&zone);
    return std::make_unique<Simulation>(zones);
  }

 private:
  std::shared_ptr<ZoneList> read_list(Directives directives) const {
    auto list = std::make_shared<ZoneList>(ZoneList{directives.front()});
    if (directives.size() == 1 && list->source->args.size() == 1 && (*list->source)[0] == "off") return list;
    for (const Directive* directive : directives) {
      for (const Argument& name : directive->args) {
        if (name == "off") name.fail(R"("rate_limit off" cannot stand beside a zone)");
        const Zone* zone = &zones_.at(name);
        if (zone->is_nginx_zone())
          name.fail(fmt::format(R"(zone "{}" is a "{}", not a "rate_limit_zone")", name.shown(), zone->source->name));
        if (std::ranges::count(list->zones, zone) > 0) name.fail("zone \"" + name.shown() + "\" is named twice");
        if (list->zones.size() == most_zones_per_request) name.fail("a location may have at most 16 zones");
        list->zones.push_back(zone);
      }
    }
    return list;
  }

  void collect_users(const Directive& block) {
    for (const auto& child : block.children) {
      if (child->name != "server" && child->name != "location") continue;
      if (const Directive* nearest = child->inherited("rate_limit")) {
        const auto list = read_list(nearest->parent->all("rate_limit"));
        for (const Zone* zone : list->zones) users_[zone].push_back(child.get());
      }
      collect_users(*child);
    }
  }

  // A zone must be counted in a single Redis, because each Redis would admit the whole limit.
  RedisHandle redis_of(const Zone& zone, RouteBuilder& route) {
    Loader& loader = route.loader();
    if (zone.redis_name) return redis_named(loader, *zone.redis_name);
    const std::vector<const Directive*>& users = users_[&zone];
    const Directive& first = users.empty() ? route.block() : *users.front();
    const std::string name = redis_name_for(loader, first);
    const auto agrees = [&](const Directive* user) { return redis_name_for(loader, *user) == name; };
    if (std::ranges::all_of(users, agrees)) return redis_for(loader, first);
    RedisHandle redis = redis_for(loader, loader.http());
    loader.warn(*zone.source, fmt::format(R"(zone "{}" is used beside more than one "redis_use", and is counted in )"
                                          R"(redis "{}"; say which with "redis=")",
                                          zone.name, redis.name));
    return redis;
  }

  ZoneStorage& storage_for(const Zone& zone, RouteBuilder& route) {
    if (const auto known = storages_.find(&zone); known != storages_.end()) return known->second;
    const std::optional<RedisHandle> redis =
        zone.is_local && zone.history == Duration{0} ? std::nullopt : std::optional{redis_of(zone, route)};
    return storages_.try_emplace(&zone, zone, redis, route.loader()).first->second;
  }

  Named<Zone> zones_{"rate limit zone"};
  StorageByZone storages_;
  std::map<const Zone*, std::vector<const Directive*>> users_;
  InheritedList<ZoneList> lists_{"rate_limit"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<RateLimit>(); }

}  // namespace sluice::features::rate_limit
