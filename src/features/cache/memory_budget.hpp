#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <utility>

namespace sluice::features::cache {

// Limits the memory for the bodies that one worker holds, whether in its near cache or for slow clients.
class MemoryBudget {
 public:
  // Counts bytes against the budget until it is destroyed. A reservation may outlive its budget.
  class Reservation {
   public:
    explicit Reservation(const MemoryBudget& budget) : left_(budget.left_) {}
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;
    ~Reservation() { resize(0); }

    void resize(std::size_t bytes) { *left_ -= static_cast<std::ptrdiff_t>(bytes - std::exchange(bytes_, bytes)); }
    // Grows the reservation to at least `bytes`. Returns false, and changes nothing, if the budget has too little left.
    bool try_grow_to(std::size_t bytes) {
      if (bytes > bytes_ && static_cast<std::ptrdiff_t>(bytes - bytes_) > *left_) return false;
      resize(std::max(bytes, bytes_));
      return true;
    }

   private:
    std::shared_ptr<std::ptrdiff_t> left_;
    std::size_t bytes_ = 0;
  };

  explicit MemoryBudget(std::size_t bytes) : left_(std::make_shared<std::ptrdiff_t>(bytes)) {}

  bool is_exhausted() const { return *left_ <= 0; }

 private:
  std::shared_ptr<std::ptrdiff_t> left_;
};

}  // namespace sluice::features::cache
