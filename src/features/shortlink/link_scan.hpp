#pragma once

#include <array>
#include <deque>

#include "features/shortlink/link_store.hpp"

namespace sluice::features::shortlink {

// Walks the links from the newest to the oldest, by merging the partitions' indexes a little at a time.
class LinkScan {
 public:
  using Links = std::vector<std::shared_ptr<const Link>>;

  // The scan starts after the index entry `after`, or at the newest link if `after` is empty.
  LinkScan(LinkStore& store, const std::string& after);

  // Returns up to `count` links, omitting any that have just been deleted. Returns nothing if Redis fails.
  Task<std::optional<Links>> next(std::size_t count);
  bool ended() const;
  // Returns the index entry of the last link that the scan passed.
  const std::string& position() const { return position_; }

 private:
  struct Partition {
    std::deque<std::string> entries;
    std::string bound;
    bool exhausted = false;
  };

  Task<bool> refill(std::size_t partition, std::size_t count);

  LinkStore& store_;
  std::array<Partition, Keys::partitions> partitions_;
  std::string position_;
};

// Returns the usage of each link, in the same order. Returns nothing if Redis fails.
Task<std::optional<std::vector<Usage>>> usages_of(const LinkScan::Links& links, LinkStore& store);

}  // namespace sluice::features::shortlink
