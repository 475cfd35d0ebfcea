#include "features/rate_limit/admin_routes.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/rate_limit/report.hpp"

namespace sluice::features::rate_limit {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t default_override_seconds = 86'400;
constexpr std::int64_t longest_override_seconds = 3650 * default_override_seconds;
constexpr Error unannounced = errors::redis_unavailable.saying(
    "the change was stored, but other gateways could not be told to forget their refusals; repeat it");

Json describe(const Zone& zone, const Ledgers& ledgers, Exchange& exchange) {
  ZoneTotals& totals = *zone.totals;
  Json entry{{"name", zone.name},
             {"algorithm", zone.algorithm_name()},
             {"store", zone.is_local ? "local" : "redis"},
             {"limit", zone.policy.limit},
             {"shadow", zone.shadow},
             {"passed", totals.passed->value()},
             {"rejected", totals.rejected->value()},
             {"shadow_rejected", totals.shadow_rejected->value()},
             {"without_redis", totals.without_redis->value()},
             {"most_refused", Json::array()}};
  if (zone.policy.algorithm != Algorithm::concurrency) entry["window"] = static_cast<double>(zone.policy.window) / 1000;
  if (zone.policy.algorithm == Algorithm::token_bucket) entry["burst"] = zone.policy.burst;
  if (const auto used = ledgers.find(&zone); used != ledgers.end() && used->second.front().shared) {
    entry["gateways"] = exchange.local(*used->second.front().shared).fleet->gateways();
  }
  for (const auto& refused : totals.most_refused()) {
    entry["most_refused"].push_back({{"key", refused.key}, {"refusals", refused.refusals}});
  }
  return entry;
}

Json describe(const Charge& charge) {
  const Reading& reading = charge.claim.reading;
  Json usage{{"zone", charge.zone().name},
             {charge.subject.is_address ? "address" : "key", charge.subject.text},
             {"limit", reading.quota},
             {"used", reading.used},
             {"remaining", charge.remaining()},
             {"reset", charge.is_slot() ? 0 : whole_seconds(reading.reset)},
             {"override", nullptr}};
  if (reading.receipt > 0) {
    usage["override"] = {{"limit", reading.quota},
                         {"expires_at", whole_seconds(unix_milliseconds() + reading.receipt)}};
  }
  return usage;
}

// Returns what is wrong with the body, if anything is.
std::string read_override(std::string_view body, Claim& claim) {
  constexpr std::size_t longest_body = 4096;
  const Json given = body.size() > longest_body ? Json{} : Json::parse(body, nullptr, false);
  if (!given.is_object()) return R"(the body must be a JSON object such as {"limit":100,"expires_in":3600})";
  for (const auto& field : given.items()) {
    if (field.key() != "limit" && field.key() != "expires_in") return fmt::format("unknown field \"{}\"", field.key());
  }
  const auto within = [](const Json& value, std::int64_t least, std::int64_t most) {
    return value.is_number_integer() && value >= least && value <= most;
  };
  const Json limit = given.value("limit", Json{});
  const Json seconds = given.value("expires_in", Json(default_override_seconds));
  const std::int64_t most = largest_limit(claim.policy.algorithm);
  if (!within(limit, 0, most)) return fmt::format("limit must be a whole number from 0 to {}", most);
  if (!within(seconds, 1, longest_override_seconds)) {
    return fmt::format("expires_in must be a whole number of seconds from 1 to {}", longest_override_seconds);
  }
  claim.cost = limit.get<std::int64_t>();
  claim.detail = seconds.get<std::int64_t>() * 1000;
  return "";
}

Task<Verdict> apply(Action action, Charge charge, Exchange& exchange) {
  const Ledger& ledger = *charge.ledger;
  if (!ledger.shared || action == Action::reset) ledger.local->apply(action, charge.claim, unix_milliseconds());
  if (ledger.shared) {
    SharedLimits& shared = exchange.local(*ledger.shared);
    const RedisStore::Result result = co_await shared.store.apply(action, charge.claim);
    if (result != RedisStore::Result::done) co_return exchange.fail(errors::redis_unavailable);
    bool announced = true;
    if (action != Action::read) announced = co_await shared.refusals.forget(charge.claim.key);
    if (!announced) co_return exchange.fail(unannounced);
  }
  co_return exchange.respond_data(describe(charge));
}

Step act(Action action, AdminCall& call, const Named<Zone>& zones, const Ledgers& ledgers) {
  Exchange& exchange = call.exchange;
  const Zone* zone = zones.find(call.parameters[0]);
  if (!zone) {
    const std::string hint = suggestion(call.parameters[0], zones.names());
    return exchange.fail({404, "zone_not_found", exchange.arena.join({"no zone has this name", hint})});
  }
  const auto used = ledgers.find(zone);
  if (used == ledgers.end()) return exchange.fail({404, "zone_not_used", "no location uses this zone"});
  const std::deque<Ledger>& choices = used->second;
  const std::optional<std::string> redis = call.query("redis");
  const auto ledger = redis ? std::ranges::find(choices, *redis, &Ledger::redis_name) : choices.begin();
  if (ledger == choices.end() || (!redis && choices.size() > 1)) {
    return exchange.fail(
        errors::bad_request.saying("the redis parameter must name a Redis in which this zone is counted"));
  }

  const std::optional<std::string> key = call.query("key");
  const std::string text = key ? *key : call.query("address").value_or("");
  if (text.empty()) return exchange.fail(errors::bad_request.saying("key parameter is required"));
  const Subject subject{zone->grouped(exchange.arena.keep(text), exchange.arena), !key};
  Charge charge{&*ledger, subject, {zone->policy, ledger->storage_key(subject, exchange)}};
  if (action == Action::set_limit) {
    const std::string fault = read_override(exchange.whole_body().value_or(""), charge.claim);
    if (!fault.empty()) return exchange.fail(errors::bad_request.saying(exchange.arena.keep(fault)));
  }
  return apply(action, charge, exchange);
}

std::string operation(std::string_view id, std::string_view summary, std::string_view more = "") {
  return fmt::format(R"({{"operationId":"{}","summary":"{}","tags":["limits"],{}"parameters":[
    {{"name":"zone","in":"path","required":true,"schema":{{"type":"string"}}}},
    {{"name":"key","in":"query","description":"The key; required unless address is given","schema":{{"type":"string"}}}},
    {{"name":"address","in":"query","description":"A client counted by address because its key was empty",
      "schema":{{"type":"string"}}}},
    {{"name":"redis","in":"query","description":"Which Redis, if the zone is counted in several",
      "schema":{{"type":"string"}}}}],
    "responses":{{"200":{{"description":"The key's limit, used, remaining, reset and override"}},
      "400":{{"description":"A parameter or field is wrong"}},"404":{{"description":"No such zone"}},
      "503":{{"description":"Redis is unavailable"}}}}}})",
                     id, summary, more);
}

constexpr std::string_view override_body = R"("requestBody":{"required":true,"content":{"application/json":{"schema":{
    "type":"object","required":["limit"],"additionalProperties":false,"properties":{
      "limit":{"type":"integer","minimum":0},"expires_in":{"type":"integer","minimum":1,"default":86400}}}}}},)";

constexpr std::string_view list_operation = R"({"operationId":"listLimits","tags":["limits"],
    "summary":"The zones, with this gateway's totals and most refused keys",
    "responses":{"200":{"description":"An array of zones"}}})";

}  // namespace

std::vector<AdminRoute> limit_routes(const Named<Zone>& zones, const Ledgers& ledgers) {
  const auto list = [&zones, &ledgers](AdminCall& call) -> Step {
    Json described = Json::array();
    for (const auto& [name, zone] : zones) described.push_back(describe(zone, ledgers, call.exchange));
    return call.exchange.respond_data(described);
  };
  const auto doing = [&zones, &ledgers](Action action) {
    return [action, &zones, &ledgers](AdminCall& call) { return act(action, call, zones, ledgers); };
  };
  return {
      {"GET", "limits", std::string{list_operation}, list},
      {"GET", "limits/{zone}", operation("readLimit", "One key's usage"), doing(Action::read)},
      {"PUT", "limits/{zone}", operation("overrideLimit", "Give one key another limit for a time", override_body),
       doing(Action::set_limit)},
      {"DELETE", "limits/{zone}", operation("resetLimit", "Clear one key's usage and override"), doing(Action::reset)},
  };
}

}  // namespace sluice::features::rate_limit
