#pragma once

#include <array>
#include <atomic>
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

// The texts must be literals.
struct Metric {
  enum class Kind { counter, gauge };

  std::string_view name;
  std::string_view json_name;  // under which `metrics json` gives the sum of its series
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
  };

  std::shared_ptr<Counter> series(const Metric& metric, const Labels& labels = {});
  std::vector<Family> read();

 private:
  struct Entry {
    Metric metric;
    std::map<Labels, std::weak_ptr<Counter>> series;
  };

  void forget_unused();

  std::mutex mutex_;
  std::map<std::string_view, Entry> entries_;
  std::size_t additions_until_sweep_ = 0;
};

}  // namespace sluice
