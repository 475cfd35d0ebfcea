#include "features/rate_limit/zone_totals.hpp"

#include <algorithm>

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t most_tracked_keys = 32;
constexpr std::size_t longest_tracked_key = 256;

constexpr Metric decisions{"sluice_rate_limit_decisions_total", "rate_limit_decisions",
                           "Requests that a zone passed or rejected."};
constexpr Metric refusals{"sluice_rate_limited_requests_total", "rate_limited_requests",
                          "Requests that one or more zones rejected."};
constexpr Metric outage_decisions{"sluice_rate_limit_without_redis_total", "rate_limit_without_redis",
                                  "Requests that a zone decided by on_error."};

std::int64_t weight(const ZoneTotals::RefusedKey& entry) { return entry.refusals + entry.inherited; }

}  // namespace

ZoneTotals::ZoneTotals(const std::string& zone, Metrics& metrics)
    : passed(metrics.series(decisions, {{"zone", zone}, {"result", "passed"}})),
      rejected(metrics.series(decisions, {{"zone", zone}, {"result", "rejected"}})),
      shadow_rejected(metrics.series(decisions, {{"zone", zone}, {"result", "shadow_rejected"}})),
      without_redis(metrics.series(outage_decisions, {{"zone", zone}})),
      refused_requests(metrics.series(refusals)) {}

// This is the Space-Saving algorithm: a new key replaces the lightest key and inherits its weight.
void ZoneTotals::record_refusal(const ClientKey& client_key, std::string_view storage_key) {
  // A sample is dropped if the lock is busy, so that workers never wait for each other here.
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock) return;
  const auto entry = [&](std::int64_t inherited) {
    return RefusedKey{std::string{client_key.text.substr(0, longest_tracked_key)}, std::string{storage_key},
                      client_key.is_address, 1, inherited};
  };
  if (const auto known = std::ranges::find(refused_, storage_key, &RefusedKey::storage_key); known != refused_.end()) {
    ++known->refusals;
  } else if (refused_.size() < most_tracked_keys) {
    refused_.push_back(entry(0));
  } else {
    RefusedKey& lightest = *std::ranges::min_element(refused_, {}, weight);
    lightest = entry(weight(lightest));
  }
}

std::vector<ZoneTotals::RefusedKey> ZoneTotals::most_refused() {
  const std::lock_guard lock{mutex_};
  std::vector<RefusedKey> sorted = refused_;
  std::ranges::stable_sort(sorted, std::greater{}, &RefusedKey::refusals);
  return sorted;
}

}  // namespace sluice::features::rate_limit
