#include "features/rate_limit/simulation.hpp"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "features/rate_limit/settlement.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Json = nlohmann::json;

constexpr std::size_t store_bytes = 256 * 1024 * 1024;
constexpr std::size_t most_refused_keys = 200'000;
constexpr std::int64_t hour_ms = 3'600'000;

struct Simulated {
  Simulation* simulation = nullptr;
};

std::string why_unjudged(const Zone& zone) {
  if (zone.policy.algorithm == Algorithm::concurrency)
    return "a log does not show which requests were in flight together";
  std::vector<const Template*> texts = zone.templates();
  if (zone.settle) texts.push_back(&*zone.settle);
  for (const Template* text : texts) {
    for (const Template::Part& part : text->parts()) {
      if (part.variable && (part.variable->sources & source::unlogged))
        return "the log does not show $" + part.variable->name;
    }
  }
  return "";
}

std::string time_text(std::int64_t unix_ms) { return rfc3339(unix_ms / 1000); }

}  // namespace

Simulation::Simulation(const std::vector<const Zone*>& zones) : zones_(zones) {
  for (const Zone* zone : zones) {
    records_[zone].why_unjudged = why_unjudged(*zone);
    records_[zone].store = std::make_unique<LocalStore>(zone->is_local ? zone->local_bytes : store_bytes, false);
  }
}

Simulation* Simulation::of(const Exchange& exchange) {
  const Simulated* simulated = exchange.find<Simulated>();
  return simulated ? simulated->simulation : nullptr;
}

void Simulation::begin(Exchange& exchange, std::int64_t unix_ms) {
  exchange.state<Simulated>().simulation = this;
  now_ms_ = unix_ms;
  met_.clear();
  charges_.clear();
  is_refused_ = false;
}

void Simulation::add_charge(const Limit& limit, ZoneRecord& record, Exchange& exchange) {
  using Problem = PreparedCharge::Problem;
  PreparedCharge prepared{Problem::bad_cost};
  try {
    prepared = prepare_charge(*limit.storage, {}, exchange);
  } catch (const BadInput&) {
    prepared.problem = Problem::missing_key;
  }
  if (prepared.problem == Problem::skipped) return;
  ++record.requests;
  if (prepared.problem != Problem::none) {
    ++record.invalid;
    is_refused_ = true;
    return;
  }
  Charge& charge = charges_.emplace_back(prepared.charge);
  charge.check.key = limit.storage->zone.encoding.encode(charge.client_key, exchange.arena);
  if (limit.policy) charge.check.policy = *limit.policy;
  charge.check.shadow |= limit.is_dry_run;
}

Verdict Simulation::decide(std::span<const Limit> limits, Exchange& exchange) {
  const std::size_t first = charges_.size();
  for (const Limit& limit : limits) {
    const Zone* zone = &limit.storage->zone;
    ZoneRecord& record = records_.at(zone);
    if (!record.why_unjudged.empty() || std::ranges::count(met_, zone) > 0) continue;
    met_.push_back(zone);
    add_charge(limit, record, exchange);
  }
  if (is_refused_) return Verdict::drop;

  std::array<LocalCheck, most_zones_per_request> checks{};
  const std::span<Charge> added = std::span{charges_}.subspan(first);
  for (std::size_t i = 0; i < added.size(); ++i)
    checks[i] = {records_.at(&added[i].zone()).store.get(), &added[i].check};
  LocalStore::take({checks.data(), added.size()}, now_ms_);
  for (const Charge& charge : added) {
    ZoneRecord& record = records_.at(&charge.zone());
    if (charge.check.result.retry_after_ms > 0) record.note_refusal(charge.client_key.text, now_ms_);
    if (charge.check.result.delay_ms > 0) ++record.delayed;
    is_refused_ |= charge.check.refuses();
  }
  return is_refused_ ? Verdict::drop : Verdict::next;
}

void Simulation::end(Exchange& exchange) {
  exchange.backend.was_reached = true;
  for (Charge& charge : charges_) {
    Check& check = charge.check;
    // nginx's own limits keep what they have counted, whatever refuses the request later.
    const bool is_refunded = is_refused_ && !charge.zone().is_nginx_zone();
    if (!check.result.taken || !(is_refunded || check.policy.reserves)) continue;
    check.detail = check.result.receipt;
    check.real_cost = is_refunded ? 0 : real_cost(charge, exchange);
    records_.at(&charge.zone()).store->apply(Action::settle, check, now_ms_);
  }
}

void Simulation::ZoneRecord::note_refusal(std::string_view key, std::int64_t time_ms) {
  refusals.add(time_ms);
  ++by_hour[time_ms - time_ms % hour_ms];
  key = key.substr(0, 2 * KeyEncoding::longest_plain_key);
  auto known = by_key.find(key);
  // The keys that were refused least make room, so the counts of the rest may be too low.
  for (std::int64_t few = 1; known == by_key.end() && by_key.size() >= most_refused_keys; few *= 2) {
    StringMap<Refusals> kept;
    for (const auto& item : by_key) {
      if (item.second.count > few) kept.insert(item);
    }
    if (kept.size() > most_refused_keys / 2) continue;
    by_key = std::move(kept);
    has_dropped_keys = true;
    known = by_key.end();
  }
  if (known == by_key.end()) known = by_key.try_emplace(std::string{key}).first;
  known->second.add(time_ms);
}

Json Simulation::report(std::size_t most_keys) const {
  Json zones = Json::array();
  for (const Zone* zone : zones_) {
    const ZoneRecord& record = records_.at(zone);
    Json& described = zones.emplace_back(Json{{"zone", zone->name}, {"judged", record.why_unjudged.empty()}});
    if (!record.why_unjudged.empty()) {
      described["reason"] = record.why_unjudged;
      continue;
    }
    described.update({{"requests", record.requests},
                      {"refused", record.refusals.count},
                      {"delayed", record.delayed},
                      {"invalid", record.invalid},
                      {"refused_keys", record.by_key.size()},
                      {"keys_are_exact", !record.has_dropped_keys},
                      {"keys", Json::array()},
                      {"hours", Json::array()}});

    std::vector<std::pair<std::string_view, Refusals>> keys{record.by_key.begin(), record.by_key.end()};
    std::ranges::sort(keys, [](const auto& a, const auto& b) {
      return std::tie(b.second.count, a.first) < std::tie(a.second.count, b.first);
    });
    for (const auto& [key, refusals] : std::span{keys}.first(std::min(most_keys, keys.size()))) {
      described["keys"].push_back({{"key", zone->shown_client(key)},
                                   {"refused", refusals.count},
                                   {"first", time_text(refusals.first_ms)},
                                   {"last", time_text(refusals.last_ms)}});
    }
    for (const auto& [hour, count] : record.by_hour)
      described["hours"].push_back({{"hour", time_text(hour)}, {"refused", count}});
  }
  return zones;
}

}  // namespace sluice::features::rate_limit
