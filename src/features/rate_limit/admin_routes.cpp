#include "features/rate_limit/admin_routes.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/rate_limit/charge.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t default_override_seconds = 86'400;
constexpr std::int64_t longest_override_seconds = 3650 * default_override_seconds;
constexpr Error invalidation_failed = errors::redis_unavailable.saying(
    "the change was stored, but other gateways could not be told to forget their refusals; repeat it");

Json describe(const Zone& zone, const StorageByZone& storages, Exchange& exchange) {
  ZoneTotals& totals = *zone.totals;
  Json entry{{"name", zone.name},
             {"algorithm", zone.algorithm_name()},
             {"store", zone.is_local ? "local" : "redis"},
             {"limit", zone.policy.limit},
             {"shadow", zone.shadow},
             {"keys_hidden", zone.hides_keys},
             {"passed", totals.passed->value()},
             {"rejected", totals.rejected->value()},
             {"shadow_rejected", totals.shadow_rejected->value()},
             {"without_redis", totals.without_redis->value()},
             {"most_refused", Json::array()}};
  if (zone.policy.algorithm != Algorithm::concurrency)
    entry["window"] = static_cast<double>(zone.policy.window_ms) / 1000;
  if (zone.policy.algorithm == Algorithm::token_bucket) entry["burst"] = zone.policy.burst;
  if (const auto used = storages.find(&zone); used != storages.end() && used->second.redis_limits) {
    entry["gateways"] = exchange.local(*used->second.redis_limits).process->gateway_counter.gateways();
  }
  for (const auto& refused : totals.most_refused()) {
    const bool is_hidden = zone.hides_keys || zone.encoding.holds_secret(refused.key);
    const std::string key = is_hidden ? "sha256:" + to_hex(sha256(refused.key)).substr(0, 16) : refused.key;
    entry["most_refused"].push_back({{"key", key}, {"refusals", refused.refusals}});
  }
  return entry;
}

Json describe(const Charge& charge) {
  const CheckResult& result = charge.check.result;
  Json usage{{"zone", charge.zone().name},
             {charge.client_key.is_address ? "address" : "key", charge.client_key.text},
             {"limit", result.quota},
             {"used", result.used},
             {"remaining", charge.remaining()},
             {"reset", charge.is_slot() ? 0 : whole_seconds(result.reset_ms)},
             {"override", nullptr}};
  if (result.receipt > 0) {
    usage["override"] = {{"limit", result.quota},
                         {"expires_at", whole_seconds(unix_time<Duration>() + result.receipt)}};
  }
  return usage;
}

void read_override(const Exchange& exchange, Check& check) {
  const Json given = read_fields(exchange);
  const Fields fields{given};
  fields.refuse_all_but({"limit", "expires_in"});
  const std::optional<std::int64_t> limit = fields.integer("limit", 0, largest_limit(check.policy.algorithm));
  if (!limit) throw BadInput{R"(limit is required, as in {"limit":100,"expires_in":3600})"};
  check.cost = *limit;
  check.detail = fields.integer("expires_in", 1, longest_override_seconds).value_or(default_override_seconds) * 1000;
}

Task<Verdict> apply(Action action, Charge charge, Exchange& exchange) {
  const ZoneStorage& storage = *charge.storage;
  if (storage.migration) co_await exchange.local(*storage.migration).wait();
  if (!storage.redis_limits || action == Action::reset)
    storage.local->apply(action, charge.check, unix_time<Duration>());
  if (storage.redis_limits) {
    RedisZones& limits = exchange.local(*storage.redis_limits);
    const RedisStore::Result result = co_await limits.store.apply(action, charge.check);
    if (result != RedisStore::Result::done) co_return exchange.fail(errors::redis_unavailable);
    bool announced = true;
    if (action != Action::read) announced = co_await limits.refusals.invalidate(charge.check.key);
    if (action == Action::set_limit && charge.check.cost == 0) limits.refusals.store_block(charge.check);
    if (!announced) co_return exchange.fail(invalidation_failed);
  }
  co_return exchange.respond_data(describe(charge));
}

Step handle_key_request(Action action, AdminCall& call, const Named<Zone>& zones, const StorageByZone& storages) {
  Exchange& exchange = call.exchange;
  const Zone* zone = zones.find(call.parameters[0]);
  if (!zone) {
    const std::string hint = suggestion(call.parameters[0], zones.names());
    return exchange.fail({404, "zone_not_found", exchange.arena.join({"no zone has this name", hint})});
  }
  const auto used = storages.find(zone);
  if (used == storages.end()) return exchange.fail({404, "zone_not_used", "no location uses this zone"});
  const ZoneStorage& storage = used->second;

  const std::optional<std::string> key = exchange.query("key");
  const std::string text = key ? *key : exchange.query("address").value_or("");
  if (text.empty()) return exchange.fail(errors::bad_request.saying("key parameter is required"));
  const ClientKey client_key{zone->group_address(exchange.arena.keep(text), exchange.arena), !key};
  Charge charge{&storage, client_key, {zone->policy, storage.storage_key(client_key, exchange)}};
  if (action == Action::set_limit) read_override(exchange, charge.check);
  return apply(action, charge, exchange);
}

}  // namespace

std::vector<AdminRoute> limit_routes(const Named<Zone>& zones, const StorageByZone& storages) {
  const auto list = [&zones, &storages](AdminCall& call) -> Step {
    Json described = Json::array();
    for (const auto& [name, zone] : zones) described.push_back(describe(zone, storages, call.exchange));
    return call.exchange.respond_data(described);
  };
  const auto handler_for = [&zones, &storages](Action action) {
    return [action, &zones, &storages](AdminCall& call) { return handle_key_request(action, call, zones, storages); };
  };
  const std::vector<ApiField> key_fields{
      {"key", "string", "Required unless address is given"},
      {"address", "string", "A client counted by address because its key was empty"}};
  const std::vector<ApiField> override_fields{{"limit", "integer", ""},
                                              {"expires_in", "integer", "Seconds; a day by default"}};
  return {
      {"GET", "limits", {"listLimits", "The zones, with this gateway's totals and most refused keys"}, list},
      {"GET", "limits/{zone}", {"readLimit", "One key's usage", key_fields}, handler_for(Action::read)},
      {"PUT",
       "limits/{zone}",
       {"overrideLimit", "Give one key another limit for a time", key_fields, override_fields},
       handler_for(Action::set_limit)},
      {"DELETE",
       "limits/{zone}",
       {"resetLimit", "Clear one key's usage and override", key_fields},
       handler_for(Action::reset)},
  };
}

}  // namespace sluice::features::rate_limit
