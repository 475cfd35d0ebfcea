#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "upstream/group.hpp"

namespace sluice::upstream {

// Chooses among a group's servers, for one worker.
class PeerSelector {
 public:
  using Tried = std::span<const std::size_t>;

  virtual ~PeerSelector() = default;
  // `key` is the text of `hash`, or the bytes of the client's address. The result is absent if no server is left.
  virtual std::optional<std::size_t> choose(std::string_view key, Tried tried) = 0;
};

// The selector for the group's method. A key goes where nginx would send it, so the two can run side by side.
std::unique_ptr<PeerSelector> make_selector(const Group& group);

std::vector<Group::Point> make_ring(const GroupSettings& settings);

}  // namespace sluice::upstream
