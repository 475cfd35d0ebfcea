#pragma once

#include <array>
#include <memory>

#include "features/shortlink/click_tally.hpp"
#include "features/shortlink/keys.hpp"
#include "features/shortlink/link.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::features::shortlink {

// Adds up one worker's clicks, and writes them to Redis in batches. A batch has a number, and is sent until Redis
// acknowledges it; Redis ignores a number that it has seen, so no click is counted twice.
class ClickRecorder {
 public:
  ClickRecorder(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<Counter> lost);
  ~ClickRecorder();

  // Counts a click. `visit` is null for a bot.
  void add(const Link& link, const Visit* visit);
  // Writes the remaining clicks at shutdown, and gives up after ten flushes.
  static Task<> finish(std::shared_ptr<ClickRecorder> recorder);

 private:
  struct Batch {
    RedisWords keys;
    RedisWords arguments;
    std::int64_t clicks = 0;
    std::size_t bytes = 0;
  };
  struct Partition {
    StringMap<ClickTally> tallies;  // The key is the link's id followed by its code.
    std::optional<Batch> unacknowledged;
    std::int64_t batches = 0;
    Task<> writer;
  };

  void flush();
  Task<> write(std::size_t partition);
  Batch take_batch(std::size_t partition);

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  std::shared_ptr<Counter> lost_;
  Keys keys_;
  std::string writer_id_;
  std::string lookup_;
  std::size_t bytes_ = 0;
  std::int64_t unwritten_ = 0;
  bool flush_is_due_ = false;
  Timer next_flush_;
  std::array<Partition, Keys::partitions> partitions_;
};

}  // namespace sluice::features::shortlink
