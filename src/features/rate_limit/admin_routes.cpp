#include "features/rate_limit/admin_routes.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/rate_limit/charge.hpp"
#include "features/rate_limit/record_ids.hpp"
#include "features/rate_limit/stored_state.hpp"
#include "features/rate_limit/usage_report.hpp"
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
             {"algorithm", algorithm_name(zone.policy.algorithm)},
             {"store", zone.is_local ? "local" : "redis"},
             {"limit", zone.policy.is_unlimited ? Json{} : Json(zone.policy.limit)},
             {"from_variables", zone.policy.is_variable},
             {"has_history", zone.history > Duration{0}},
             {"shadow", zone.shadow},
             {"keys_hidden", zone.hides_keys},
             {"passed", totals.passed->value()},
             {"rejected", totals.rejected->value()},
             {"shadow_rejected", totals.shadow_rejected->value()},
             {"without_redis", totals.without_redis->value()},
             {"most_refused", Json::array()}};
  if (zone.policy.algorithm != Algorithm::concurrency)
    entry["window"] = static_cast<double>(zone.policy.window_ms) / 1000;
  if (zone.policy.algorithm == Algorithm::calendar_window) entry["timezone"] = zone.policy.calendar.name();
  if (zone.policy.algorithm == Algorithm::token_bucket && !zone.policy.is_unlimited) entry["burst"] = zone.policy.burst;
  const auto used = storages.find(&zone);
  entry["is_used"] = used != storages.end();
  if (used == storages.end()) return entry;
  if (used->second.redis_limits) {
    entry["gateways"] = exchange.local(*used->second.redis_limits).process->gateway_counter.gateways();
  }
  for (const auto& refused : totals.most_refused()) {
    entry["most_refused"].push_back({{"key", refused.is_address ? refused.key : zone.shown_client(refused.key)},
                                     {"is_address", refused.is_address},
                                     {"record", record_id(used->second, refused.storage_key)},
                                     {"refusals", refused.refusals}});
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
             {"override", nullptr},
             {"banned_until", nullptr}};
  if (charge.is_boundless()) usage["limit"] = usage["remaining"] = nullptr;
  if (result.retry_after_ms > 0) usage["banned_until"] = whole_seconds(unix_time<Duration>() + result.retry_after_ms);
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
  const std::optional<Policy> policy = co_await latest_policy(storage, charge.check.key, exchange);
  if (!policy) co_return exchange.fail(errors::redis_unavailable);
  charge.check.policy = *policy;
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

Task<Verdict> handle_key_request(Action action, const ZoneStorage& storage, AdminCall& call) {
  Exchange& exchange = call.exchange;
  Charge charge{&storage, {}, {storage.zone.policy}};
  if (const std::optional<ClientKey> client_key = storage.zone.key_in_query(exchange)) {
    charge.client_key = *client_key;
    charge.check.key = storage.storage_key(*client_key, exchange);
  } else {
    const std::string id = exchange.query("record").value_or("");
    if (id.empty()) throw BadInput{"key parameter is required"};
    const Task<std::optional<std::string>> finding = find_record(storage, id, exchange);
    const std::optional<std::string> key = co_await finding;
    if (!key) co_return exchange.fail({404, "record_not_found", "nothing is stored for this key any more"});
    charge.client_key = {exchange.arena.keep(shown_record(storage, *key))};
    charge.check.key = exchange.arena.keep(*key);
  }
  call.subject = shown_record(storage, charge.check.key);
  if (action == Action::set_limit) read_override(exchange, charge.check);
  co_return co_await apply(action, charge, exchange);
}

Step handle_usage_request(const ZoneStorage& storage, AdminCall& call) {
  Exchange& exchange = call.exchange;
  if (!storage.history) return exchange.fail({404, "no_history", "this zone has no history= option"});
  return report_usage(storage, exchange);
}

using ZoneHandler = std::function<Step(const ZoneStorage&, AdminCall&)>;

Step with_zone(const ZoneHandler& handle, AdminCall& call, const Named<Zone>& zones, const StorageByZone& storages) {
  Exchange& exchange = call.exchange;
  const Zone* zone = zones.find(call.parameters[0]);
  if (!zone) {
    const std::string hint = suggestion(call.parameters[0], zones.names());
    return exchange.fail({404, "zone_not_found", exchange.arena.join({"no zone has this name", hint})});
  }
  const auto used = storages.find(zone);
  if (used == storages.end()) return exchange.fail({404, "zone_not_used", "no location uses this zone"});
  return handle(used->second, call);
}

}  // namespace

std::vector<AdminRoute> limit_routes(const Named<Zone>& zones, const StorageByZone& storages) {
  const auto list = [&zones, &storages](AdminCall& call) -> Step {
    Json described = Json::array();
    for (const auto& [name, zone] : zones) described.push_back(describe(zone, storages, call.exchange));
    return call.exchange.respond_data(described);
  };
  const auto in_zone = [&zones, &storages](const ZoneHandler& handle) {
    return [handle, &zones, &storages](AdminCall& call) { return with_zone(handle, call, zones, storages); };
  };
  const auto handler_for = [&in_zone](Action action) {
    return in_zone(
        [action](const ZoneStorage& storage, AdminCall& call) { return handle_key_request(action, storage, call); });
  };
  const std::vector<ApiField> page_fields{{"limit", "integer", "About how many a page holds"},
                                          {"cursor", "string", "An earlier page's next_cursor"}};
  const std::vector<ApiField> usage_fields{{"key", "string", "Without it, everyone's usage"},
                                           {"from", "string", "A date or a month"},
                                           {"to", "string", "The last date or month"},
                                           {"by", "string", "day or month"},
                                           {"format", "string", "json or csv"},
                                           page_fields[0],
                                           page_fields[1]};
  const std::vector<ApiField> key_fields{
      {"key", "string", "Required unless address or record is given"},
      {"record", "string", "The record of a row in a list"},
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
      {"GET",
       "limits/{zone}/overrides",
       {"listOverrides", "Overrides, blocks and bans", page_fields},
       in_zone([](const ZoneStorage& storage, AdminCall& call) { return list_overrides(storage, call.exchange); })},
      {"GET", "usage/{zone}", {"readUsage", "Usage by day or month", usage_fields}, in_zone(handle_usage_request)},
  };
}

}  // namespace sluice::features::rate_limit
