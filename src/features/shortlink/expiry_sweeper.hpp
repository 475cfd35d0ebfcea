#pragma once

#include "features/shortlink/link_store.hpp"
#include "features/shortlink/shared_state.hpp"

namespace sluice::features::shortlink {

// A background job that retires the links that expired long ago, and recounts the active links for the gauge.
class ExpirySweeper {
 public:
  ExpirySweeper(Loop& loop, LinkStore& store, SharedState& shared)
      : loop_(loop), store_(store), shared_(shared), task_(run()) {}

 private:
  Task<> run();
  // Returns the partition's number of active links, or nothing if Redis fails.
  Task<std::optional<std::int64_t>> sweep_partition(std::size_t partition);

  Loop& loop_;
  LinkStore& store_;
  SharedState& shared_;
  Task<> task_;
};

}  // namespace sluice::features::shortlink
