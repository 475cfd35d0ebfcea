#include "sluice/feature.hpp"

#include "features/rate_limit/admin_routes.hpp"
#include "features/rate_limit/limit_handler.hpp"
#include "features/rate_limit/report.hpp"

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
  }

  void configure(Loader& loader) override {
    for (const Directive* directive : loader.http().all("rate_limit_zone")) {
      zones_.add((*directive)[0], Zone{*directive, loader});
    }
  }

  void compile(RouteBuilder& route) override {
    const auto list = lists_.of(route, [this](Directives listed) { return read_list(listed); });
    std::optional<FixedReply> refusal;
    if (const Directive* response = route.inherited("rate_limit_response")) refusal.emplace(*response, route.loader());
    const Directive* headers = route.inherited("rate_limit_headers");
    const std::size_t families = headers ? (*headers)[0].one_of({"off", "ietf", "legacy", "both"}) : 3;
    if (!list || list->zones.empty() || route.block().name == "http") return;

    std::vector<const Ledger*> ledgers;
    for (const Zone* zone : list->zones) {
      route.uses(*zone->source);
      Ledger& ledger = ledger_for(*zone, route);
      ledger.decided_with_others |= list->zones.size() > 1;
      ledgers.push_back(&ledger);
    }
    route.guard(std::make_shared<LimitHandler>(std::move(ledgers), std::move(refusal)), *list->source);
    if (families != 0) route.on_reply_head(std::make_shared<LimitHeaders>((families & 1) != 0, (families & 2) != 0));
  }

  void start() override {
    for (const auto& [zone, ledgers] : ledgers_) {
      for (const Ledger& ledger : ledgers) ledger.local->set_size(zone->local_bytes);
    }
  }

  std::vector<AdminRoute> admin_routes() const override { return limit_routes(zones_, ledgers_); }

  StringMap<std::shared_ptr<const Limiter>> limiters(RouteBuilder& route) override {
    StringMap<std::shared_ptr<const Limiter>> all;
    for (const auto& [name, zone] : zones_) all.emplace(name, std::make_shared<ZoneLimiter>(ledger_for(zone, route)));
    return all;
  }

 private:
  std::shared_ptr<ZoneList> read_list(Directives directives) const {
    auto list = std::make_shared<ZoneList>(ZoneList{directives.front()});
    if (directives.size() == 1 && list->source->args.size() == 1 && (*list->source)[0] == "off") return list;
    for (const Directive* directive : directives) {
      for (const Argument& name : directive->args) {
        if (name == "off") name.fail(R"("rate_limit off" cannot stand beside a zone)");
        const Zone* zone = &zones_.at(name);
        if (std::ranges::count(list->zones, zone) > 0) name.fail("zone \"" + name.shown() + "\" is named twice");
        if (list->zones.size() == most_zones_per_request) name.fail("a location may have at most 16 zones");
        list->zones.push_back(zone);
      }
    }
    return list;
  }

  Ledger& ledger_for(const Zone& zone, RouteBuilder& route) {
    std::optional<RedisHandle> redis;
    if (!zone.is_local) redis = redis_for(route.loader(), route.block());
    std::deque<Ledger>& known = ledgers_[&zone];
    const auto found = std::ranges::find(known, redis ? redis->name : "", &Ledger::redis_name);
    return found != known.end() ? *found : known.emplace_back(zone, redis, route.loader());
  }

  Named<Zone> zones_{"rate limit zone"};
  Ledgers ledgers_;
  InheritedList<ZoneList> lists_{"rate_limit"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<RateLimit>(); }

}  // namespace sluice::features::rate_limit
