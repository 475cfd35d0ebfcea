#include "features/rate_limit/admin_routes.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/rate_limit/report.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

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
             {"keys_hidden", zone.hides_keys},
             {"passed", totals.passed->value()},
             {"rejected", totals.rejected->value()},
             {"shadow_rejected", totals.shadow_rejected->value()},
             {"without_redis", totals.without_redis->value()},
             {"most_refused", Json::array()}};
  if (zone.policy.algorithm != Algorithm::concurrency) entry["window"] = static_cast<double>(zone.policy.window) / 1000;
  if (zone.policy.algorithm == Algorithm::token_bucket) entry["burst"] = zone.policy.burst;
  if (const auto used = ledgers.find(&zone); used != ledgers.end() && used->second.shared) {
    entry["gateways"] = exchange.local(*used->second.shared).common->fleet.gateways();
  }
  for (const auto& refused : totals.most_refused()) {
    const bool is_hidden = zone.hides_keys || zone.spelling.holds_secret(refused.key);
    const std::string key = is_hidden ? "sha256:" + to_hex(sha256(refused.key)).substr(0, 16) : refused.key;
    entry["most_refused"].push_back({{"key", key}, {"refusals", refused.refusals}});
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
                         {"expires_at", whole_seconds(unix_time<Duration>() + reading.receipt)}};
  }
  return usage;
}

void read_override(const Exchange& exchange, Claim& claim) {
  const Json given = read_fields(exchange);
  const Fields fields{given};
  fields.refuse_all_but({"limit", "expires_in"});
  const std::optional<std::int64_t> limit = fields.integer("limit", 0, largest_limit(claim.policy.algorithm));
  if (!limit) throw BadInput{R"(limit is required, as in {"limit":100,"expires_in":3600})"};
  claim.cost = *limit;
  claim.detail = fields.integer("expires_in", 1, longest_override_seconds).value_or(default_override_seconds) * 1000;
}

Task<Verdict> apply(Action action, Charge charge, Exchange& exchange) {
  const Ledger& ledger = *charge.ledger;
  if (ledger.migration) co_await exchange.local(*ledger.migration).wait();
  if (!ledger.shared || action == Action::reset) ledger.local->apply(action, charge.claim, unix_time<Duration>());
  if (ledger.shared) {
    SharedLimits& shared = exchange.local(*ledger.shared);
    const RedisStore::Result result = co_await shared.store.apply(action, charge.claim);
    if (result != RedisStore::Result::done) co_return exchange.fail(errors::redis_unavailable);
    bool announced = true;
    if (action != Action::read) announced = co_await shared.refusals.forget(charge.claim.key);
    if (action == Action::set_limit && charge.claim.cost == 0) shared.refusals.remember_block(charge.claim);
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
  const Ledger& ledger = used->second;

  const std::optional<std::string> key = exchange.query("key");
  const std::string text = key ? *key : exchange.query("address").value_or("");
  if (text.empty()) return exchange.fail(errors::bad_request.saying("key parameter is required"));
  const Subject subject{zone->grouped(exchange.arena.keep(text), exchange.arena), !key};
  Charge charge{&ledger, subject, {zone->policy, ledger.storage_key(subject, exchange)}};
  if (action == Action::set_limit) read_override(exchange, charge.claim);
  return apply(action, charge, exchange);
}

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
  const std::vector<ApiField> whose{{"key", "string", "Required unless address is given"},
                                    {"address", "string", "A client counted by address because its key was empty"}};
  const std::vector<ApiField> override_fields{{"limit", "integer", ""},
                                              {"expires_in", "integer", "Seconds; a day by default"}};
  return {
      {"GET", "limits", {"listLimits", "The zones, with this gateway's totals and most refused keys"}, list},
      {"GET", "limits/{zone}", {"readLimit", "One key's usage", whose}, doing(Action::read)},
      {"PUT",
       "limits/{zone}",
       {"overrideLimit", "Give one key another limit for a time", whose, override_fields},
       doing(Action::set_limit)},
      {"DELETE", "limits/{zone}", {"resetLimit", "Clear one key's usage and override", whose}, doing(Action::reset)},
  };
}

}  // namespace sluice::features::rate_limit
