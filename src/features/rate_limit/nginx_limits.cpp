#include "features/rate_limit/nginx_limits.hpp"

#include <algorithm>

#include "features/rate_limit/nginx_limit_handler.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr std::int64_t largest_burst = 1'000'000'000;

struct Family {
  LimitKind kind;
  std::string_view name;
  std::string_view zone;
  std::string_view status;
  std::string_view log_level;
  std::string_view dry_run;
};

constexpr Family families[] = {{LimitKind::requests, "limit_req", "limit_req_zone", "limit_req_status",
                                "limit_req_log_level", "limit_req_dry_run"},
                               {LimitKind::connections, "limit_conn", "limit_conn_zone", "limit_conn_status",
                                "limit_conn_log_level", "limit_conn_dry_run"}};

Options request_options(const Directive& limit) { return {limit, 0, {"zone=", "burst=", "delay=", "nodelay"}}; }

Argument zone_name_in(const Directive& limit) {
  return limit.name == "limit_conn" ? limit[0] : request_options(limit).required("zone");
}

NginxLimit read_limit(const Directive& directive, Policy policy) {
  if (directive.name == "limit_conn") {
    policy.limit = policy.burst = directive[1].integer(1, largest_limit(Algorithm::concurrency));
    return {.policy = policy};
  }
  const Options options = request_options(directive);
  policy.burst = 1 + (options.has("burst") ? options.find("burst")->integer(0, largest_burst) : 0);
  const std::int64_t undelayed = options.has("delay") ? options.find("delay")->integer(0, largest_burst) : 0;
  return {.policy = policy, .undelayed = options.has("nodelay") ? std::nullopt : std::optional{undelayed}};
}

NginxLimitHandler::Rules read_rules(const Family& family, RouteBuilder& route) {
  NginxLimitHandler::Rules rules{.kind = family.kind, .is_dry_run = route.flag(family.dry_run, false)};
  if (const Directive* status = route.inherited(family.status))
    rules.status = static_cast<int>((*status)[0].integer(400, 599));
  if (const Directive* level = route.inherited(family.log_level)) {
    constexpr Level levels[] = {Level::info, Level::notice, Level::warn, Level::error};
    rules.level = levels[(*level)[0].one_of({"info", "notice", "warn", "error"})];
  }
  return rules;
}

void compile_family(const Family& family, RouteBuilder& route, const Named<Zone>& zones,
                    const NginxLimits::StorageFor& storage_for) {
  const NginxLimitHandler::Rules rules = read_rules(family, route);
  const Directives directives = route.block().inherited_all(family.name);
  std::vector<NginxLimit> limits;
  AccessStage stage = AccessStage::preaccess;
  for (const Directive* directive : directives) {
    const Argument name = zone_name_in(*directive);
    const Zone& zone = zones.at(name);
    if (zone.source->name != family.zone)
      name.fail(fmt::format(R"(zone "{}" is a "{}", not a "{}")", name.shown(), zone.source->name, family.zone));
    if (route.block().name == "http") continue;
    if (std::ranges::any_of(limits, [&zone](const NginxLimit& other) { return &other.storage->zone == &zone; }))
      name.fail("zone \"" + name.shown() + "\" is named twice");
    if (limits.size() == most_zones_per_request) name.fail("a location may have at most 16 zones");
    route.uses(*zone.source);
    ZoneStorage& storage = storage_for(zone);
    // A take may be refunded when a zone beside it refuses.
    storage.decided_in_steps |= directives.size() > 1;
    limits.push_back(read_limit(*directive, zone.policy));
    limits.back().storage = &storage;
    const Sources checks = checks_in(route.block(), route.loader());
    if (zone.needs_identity() && (checks & source::authentication)) stage = std::max(stage, AccessStage::identified);
    if (zone.sources() & checks & source::script) stage = AccessStage::after_scripts;
  }
  // As in nginx, a `return` is answered before any limit, and that is common enough to need no warning.
  if (!limits.empty()) route.on_access(std::make_shared<NginxLimitHandler>(std::move(limits), rules), stage);
}

}  // namespace

void NginxLimits::declare(Registry& registry) {
  registry.directive({"limit_req", any_http_level, 1, 3, true});
  registry.directive({"limit_conn", any_http_level, 2, 2, true});
  for (const Family& family : families) {
    registry.directive({family.zone, {"http"}, 2, 5, true});
    for (const std::string_view name : {family.status, family.log_level, family.dry_run}) registry.setting(name);
    registry.variable(family.status, Variable::given_by(source::decision, [kind = family.kind](Exchange& exchange) {
                        return limit_status(kind, exchange);
                      }));
  }
}

void NginxLimits::complete(Zone& zone, const Loader& loader) {
  for (const Directive* directive :
       loader.everywhere(zone.source->name == "limit_req_zone" ? "limit_req" : "limit_conn")) {
    if (zone_name_in(*directive) != zone.name) continue;
    const Policy used = read_limit(*directive, zone.policy).policy;
    if (used.burst > zone.policy.burst) zone.policy = used;
  }
}

void NginxLimits::compile(RouteBuilder& route, const Named<Zone>& zones, const StorageFor& storage_for) {
  for (const Family& family : families) compile_family(family, route, zones, storage_for);
}

}  // namespace sluice::features::rate_limit
