#include "features/shortlink/expiry_sweeper.hpp"

#include <algorithm>

#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Duration max_sweep_interval{15'000};
constexpr Duration min_sweep_interval{500};
constexpr std::int64_t removals_at_once = 200;

const RedisScript& find_expired_script() {
  static const RedisScript script{
#include "features/shortlink/find_expired.lua.inc"
  };
  return script;
}

}  // namespace

// The workers take turns, so that only one of them sweeps in each interval.
Task<> ExpirySweeper::run() {
  const Duration interval = std::clamp(shared_.keep_expired, min_sweep_interval, max_sweep_interval);
  while (true) {
    co_await shared_.sweep_job.wait_for_turn(loop_, interval);
    const std::int64_t counted_before = shared_.active;
    std::array<Task<std::optional<std::int64_t>>, Keys::partitions> counts;
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] = sweep_partition(i);
    std::optional<std::int64_t> total = 0;
    for (const auto& count : counts) {
      const std::optional<std::int64_t> active = co_await count;
      total = total && active ? std::optional{*total + *active} : std::nullopt;
    }
    if (total) shared_.adjust_active(*total - counted_before);
  }
}

Task<std::optional<std::int64_t>> ExpirySweeper::sweep_partition(std::size_t partition) {
  const std::int64_t now = unix_time();
  const std::int64_t cutoff = now - std::chrono::ceil<std::chrono::seconds>(shared_.keep_expired).count();
  RedisWords keys;
  keys.add(store_.keys().index(partition)).add(store_.keys().expiries(partition));
  RedisWords arguments;
  arguments.add(now).add(cutoff).add(removals_at_once);
  while (true) {
    const RedisResult result = co_await store_.redis().run(find_expired_script(), keys, arguments);
    if (!result.ok()) co_return std::nullopt;
    const RedisValue overdue = result.value()[1];
    std::int64_t removed = 0;
    for (std::size_t i = 0; i < overdue.size(); ++i) {
      const LinkStore::Result outcome = co_await store_.retire(overdue[i].text(), cutoff);
      removed += outcome == LinkStore::Result::done ? 1 : 0;
    }
    if (removed < removals_at_once) co_return result.value()[0].integer();
  }
}

}  // namespace sluice::features::shortlink
