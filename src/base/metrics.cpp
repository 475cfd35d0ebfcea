#include "sluice/base/metrics.hpp"

#include <algorithm>

namespace sluice {
namespace {

std::size_t thread_number() {
  static std::atomic<std::size_t> threads{0};
  thread_local const std::size_t thread = threads++;
  return thread;
}

}  // namespace

void Counter::add(std::int64_t amount) {
  shards_[thread_number() % shards_.size()].value.fetch_add(amount, std::memory_order_relaxed);
}

std::int64_t Counter::value() const {
  std::int64_t sum = 0;
  for (const Shard& shard : shards_) sum += shard.value.load(std::memory_order_relaxed);
  return sum;
}

void Histogram::add(std::chrono::nanoseconds time) {
  const std::int64_t microseconds = std::chrono::ceil<std::chrono::microseconds>(time).count();
  const auto bucket = std::ranges::lower_bound(bounds_in_microseconds, microseconds) - bounds_in_microseconds.begin();
  Shard& shard = shards_[thread_number() % shards_.size()];
  shard.counts[bucket].fetch_add(1, std::memory_order_relaxed);
  shard.microseconds.fetch_add(microseconds, std::memory_order_relaxed);
}

Histogram::Reading Histogram::value() const {
  Reading sum;
  for (const Shard& shard : shards_) {
    for (std::size_t i = 0; i < sum.counts.size(); ++i)
      sum.counts[i] += shard.counts[i].load(std::memory_order_relaxed);
    sum.microseconds += shard.microseconds.load(std::memory_order_relaxed);
  }
  return sum;
}

template <class T>
std::shared_ptr<T> Metrics::find_or_make(const Metric& metric, const Labels& labels) {
  const std::lock_guard lock{mutex_};
  if (additions_until_sweep_-- == 0) forget_unused();
  std::weak_ptr<void>& known = entries_.try_emplace(metric.name, Entry{metric}).first->second.series[labels];
  std::shared_ptr<void> made = known.lock();
  if (!made) known = made = std::make_shared<T>();
  return std::static_pointer_cast<T>(made);
}

std::shared_ptr<Counter> Metrics::series(const Metric& metric, const Labels& labels) {
  return find_or_make<Counter>(metric, labels);
}

std::shared_ptr<Histogram> Metrics::histogram(const Metric& metric, const Labels& labels) {
  return find_or_make<Histogram>({metric.name, "", metric.help, Metric::Kind::histogram}, labels);
}

std::vector<Metrics::Family> Metrics::read() {
  const std::lock_guard lock{mutex_};
  std::vector<Family> families;
  for (const auto& [name, entry] : entries_) {
    Family family{entry.metric};
    for (const auto& [labels, known] : entry.series) {
      const std::shared_ptr<void> series = known.lock();
      if (!series) continue;
      if (entry.metric.kind != Metric::Kind::histogram) {
        family.series.emplace_back(labels, static_cast<const Counter*>(series.get())->value());
        continue;
      }
      // An empty histogram is left out, because a large configuration has many routes that are never requested.
      const Histogram::Reading reading = static_cast<const Histogram*>(series.get())->value();
      if (reading.counts != Histogram::Reading{}.counts) family.histograms.emplace_back(labels, reading);
    }
    if (!family.series.empty() || !family.histograms.empty()) families.push_back(std::move(family));
  }
  return families;
}

void Metrics::forget_unused() {
  additions_until_sweep_ = 64;
  for (auto& [name, entry] : entries_) {
    std::erase_if(entry.series, [](const auto& series) { return series.second.expired(); });
    additions_until_sweep_ += entry.series.size();
  }
}

}  // namespace sluice
