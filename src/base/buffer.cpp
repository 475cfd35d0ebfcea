#include "sluice/base/buffer.hpp"

#include <algorithm>

namespace sluice {

std::span<char> Buffer::prepare(std::size_t least) {
  if (empty()) begin_ = end_ = 0;
  if (capacity_ - end_ < least) {
    const std::string_view unread = text();
    if (unread.size() + least > capacity_) {
      capacity_ = 2 * unread.size() + least;
      auto larger = std::make_unique_for_overwrite<char[]>(capacity_);
      std::copy(unread.begin(), unread.end(), larger.get());
      storage_ = std::move(larger);
    } else {
      std::copy(unread.begin(), unread.end(), storage_.get());
    }
    begin_ = 0;
    end_ = unread.size();
  }
  return {storage_.get() + end_, capacity_ - end_};
}

void Buffer::reset(std::size_t most_kept) {
  begin_ = end_ = 0;
  if (capacity_ <= most_kept) return;
  storage_.reset();
  capacity_ = 0;
}

}  // namespace sluice
