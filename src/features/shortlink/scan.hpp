#pragma once

#include <array>
#include <deque>

#include "features/shortlink/store.hpp"

namespace sluice::features::shortlink {

// Walks the links from the newest to the oldest, by merging the partitions' indexes a little at a time.
class Scan {
 public:
  using Links = std::vector<std::shared_ptr<const Link>>;

  // It starts after the link whose index entry is `after`, unless that is empty.
  Scan(Store& store, const std::string& after);

  // At most `count`; fewer if some have just been deleted. Absent if Redis fails.
  Task<std::optional<Links>> next(std::size_t count);
  bool ended() const;
  // The index entry of the last link that was passed.
  const std::string& position() const { return position_; }

 private:
  struct Partition {
    std::deque<std::string> entries;
    std::string bound;
    bool exhausted = false;
  };

  Task<bool> refill(std::size_t partition, std::size_t count);

  Store& store_;
  std::array<Partition, Keys::partitions> partitions_;
  std::string position_;
};

// In the links' order. Absent if Redis fails.
Task<std::optional<std::vector<Usage>>> usages_of(const Scan::Links& links, Store& store);

}  // namespace sluice::features::shortlink
