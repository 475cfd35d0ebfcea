#include "sluice/metrics.hpp"

namespace sluice {

void Counter::add(std::int64_t amount) {
  static std::atomic<std::size_t> threads{0};
  thread_local const std::size_t thread = threads++;
  shards_[thread % shards_.size()].value.fetch_add(amount, std::memory_order_relaxed);
}

std::int64_t Counter::value() const {
  std::int64_t sum = 0;
  for (const Shard& shard : shards_) sum += shard.value.load(std::memory_order_relaxed);
  return sum;
}

std::shared_ptr<Counter> Metrics::series(const Metric& metric, const Labels& labels) {
  const std::lock_guard lock{mutex_};
  if (additions_until_sweep_-- == 0) forget_unused();
  std::weak_ptr<Counter>& known = entries_.try_emplace(metric.name, Entry{metric}).first->second.series[labels];
  std::shared_ptr<Counter> counter = known.lock();
  if (!counter) known = counter = std::make_shared<Counter>();
  return counter;
}

std::vector<Metrics::Family> Metrics::read() {
  const std::lock_guard lock{mutex_};
  std::vector<Family> families;
  for (const auto& [name, entry] : entries_) {
    Family family{entry.metric};
    for (const auto& [labels, known] : entry.series) {
      if (const auto counter = known.lock()) family.series.emplace_back(labels, counter->value());
    }
    if (!family.series.empty()) families.push_back(std::move(family));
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
