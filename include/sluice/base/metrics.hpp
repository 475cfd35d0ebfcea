#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace sluice {

// A number that any thread adds to. Threads add to different cache lines.
class Counter {
 public:
  void add(std::int64_t amount = 1);
  std::int64_t value() const;

 private:
  struct alignas(64) Shard {
    std::atomic<std::int64_t> value{0};
  };
  std::array<Shard, 8> shards_;
};

// A histogram of durations. Any thread may add to it.
class Histogram {
 public:
  // These are the upper bounds of all buckets except the last.
  static constexpr std::array<std::int64_t, 15> bounds_in_microseconds{
      250,     500,     1000,    2500,      5000,      10'000,    25'000,    50'000,
      100'000, 250'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000};

  struct Reading {
    std::array<std::int64_t, bounds_in_microseconds.size() + 1> counts{};
    std::int64_t microseconds = 0;
  };

  void add(std::chrono::nanoseconds time);
  Reading value() const;

 private:
  struct alignas(64) Shard {
    std::array<std::atomic<std::int64_t>, bounds_in_microseconds.size() + 1> counts{};
    std::atomic<std::int64_t> microseconds{0};
  };
  std::array<Shard, 8> shards_;
};

// The texts must be literals.
struct Metric {
  enum class Kind { counter, gauge, histogram };

  std::string_view name;
  std::string_view json_name;  // `metrics json` reports the sum of the metric's series under this name.
  std::string_view help;
  Kind kind = Kind::counter;
};

using Labels = std::vector<std::pair<std::string, std::string>>;

// The process's metrics. A series lasts while something holds it, so it keeps its value across a reload.
class Metrics {
 public:
  struct Family {
    Metric metric;
    std::vector<std::pair<Labels, std::int64_t>> series;
    std::vector<std::pair<Labels, Histogram::Reading>> histograms;
  };

  std::shared_ptr<Counter> series(const Metric& metric, const Labels& labels = {});
  std::shared_ptr<Histogram> histogram(const Metric& metric, const Labels& labels);
  std::vector<Family> read();

 private:
  struct Entry {
    Metric metric;
    // The values are Histograms or Counters, according to the metric's kind.
    std::map<Labels, std::weak_ptr<void>> series;
  };

  template <class T>
  std::shared_ptr<T> find_or_make(const Metric& metric, const Labels& labels);
  void forget_unused();

  std::mutex mutex_;
  std::map<std::string_view, Entry> entries_;
  std::size_t additions_until_sweep_ = 0;
};

}  // namespace sluice
