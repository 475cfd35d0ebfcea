#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

namespace sluice::features::cache {

// Bounds the bodies that one worker holds, whether in its near cache or for a client that is slow to take them.
class MemoryBudget {
 public:
  // Bytes that are counted until it ends, which may be after the budget has.
  class Share {
   public:
    explicit Share(const MemoryBudget& budget) : left_(budget.left_) {}
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;
    ~Share() { resize(0); }

    void resize(std::size_t bytes) { *left_ -= static_cast<std::ptrdiff_t>(bytes - std::exchange(bytes_, bytes)); }
    // It does not grow past what the budget has left.
    bool try_to_hold(std::size_t bytes) {
      if (bytes > bytes_ && static_cast<std::ptrdiff_t>(bytes - bytes_) > *left_) return false;
      resize(std::max(bytes, bytes_));
      return true;
    }

   private:
    std::shared_ptr<std::ptrdiff_t> left_;
    std::size_t bytes_ = 0;
  };

  explicit MemoryBudget(std::size_t bytes) : left_(std::make_shared<std::ptrdiff_t>(bytes)) {}

  bool is_spent() const { return *left_ <= 0; }

 private:
  std::shared_ptr<std::ptrdiff_t> left_;
};

}  // namespace sluice::features::cache
