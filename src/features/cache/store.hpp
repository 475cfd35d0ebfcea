#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "features/cache/local_variants.hpp"
#include "features/cache/lookup.hpp"
#include "features/cache/memory_budget.hpp"
#include "sluice/base/task.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/net/loop.hpp"

namespace sluice::features::cache {

// One worker's access to the place where replies are kept: a Redis, or a folder.
class Store {
 public:
  using Count = std::optional<std::int64_t>;  // This is the number of keys removed, and is absent if the store failed.

  Store(Loop& loop, std::size_t local_bytes);
  Store(const Store&) = delete;
  virtual ~Store() = default;

  // What this worker keeps of a key, or null. The pointer is valid until the caller next suspends.
  virtual const LocalVariants* find_local(std::string_view name) = 0;
  virtual Task<LookupResult> look_up(const LookupRequest& lookup) = 0;

  // Purges the key with this name. A purge that fails or is cancelled is retried until it succeeds.
  virtual Task<Count> purge(std::string name) = 0;
  virtual Task<Count> purge_prefix(std::string prefix) = 0;
  virtual void purge_in_background(const std::string& name) = 0;
  // Whether the store may still hold an outdated entry that this worker has tried to purge.
  virtual bool is_purge_pending(std::string_view /*name*/) const { return false; }

  // Purges the key several more times within a minute, in case the backend is still carrying out a write.
  void purge_again_later(const std::string& name);

  // Completes `woken` when the next lookup is due. All waiters wake in one turn, so that their lookups share calls.
  void wait_for_fill(Pending<bool>& woken);

  Loop& loop() const { return loop_; }
  const MemoryBudget& memory() const { return memory_; }
  // Counts the entry against the memory budget for as long as anything holds the returned pointer.
  std::shared_ptr<const Entry> charge_to_budget(std::shared_ptr<const Entry> entry) const;

 private:
  Task<> purge_repeatedly(std::string name);

  Loop& loop_;
  MemoryBudget memory_;
  std::vector<Completion<bool>> waiters_;
  Timer poll_timer_;
  TaskGroup repeated_purges_;
};

}  // namespace sluice::features::cache
