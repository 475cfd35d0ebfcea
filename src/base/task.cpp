#include "sluice/base/task.hpp"

#include <array>
#include <new>

#include "sluice/base/log.hpp"

namespace sluice {
namespace {

constexpr std::size_t granule = 64;
#ifdef __SANITIZE_ADDRESS__
constexpr std::size_t size_classes = 0;  // Recycling would hide a use after free.
#else
constexpr std::size_t size_classes = 32;
#endif
constexpr std::size_t most_kept_per_class = 512;

class FreeLists {
 public:
  ~FreeLists() {
    for (std::size_t size_class = 0; size_class != size_classes; ++size_class) {
      while (void* block = pop(size_class)) ::operator delete(block);
    }
  }

  void* pop(std::size_t size_class) {
    List& list = lists_[size_class];
    if (!list.head) return nullptr;
    --list.length;
    return std::exchange(list.head, list.head->next);
  }

  bool push(std::size_t size_class, void* block) {
    List& list = lists_[size_class];
    if (list.length == most_kept_per_class) return false;
    ++list.length;
    list.head = new (block) Node{list.head};
    return true;
  }

 private:
  struct Node {
    Node* next;
  };
  struct List {
    Node* head = nullptr;
    std::size_t length = 0;
  };
  std::array<List, size_classes> lists_;
};

thread_local FreeLists free_lists;

constexpr std::size_t size_class_of(std::size_t size) { return (size - 1) / granule; }

}  // namespace

void* allocate_recycled(std::size_t size) {
  if (size > size_classes * granule) return ::operator new(size);
  void* block = free_lists.pop(size_class_of(size));
  return block ? block : ::operator new((size_class_of(size) + 1) * granule);
}

void release_recycled(void* block, std::size_t size) noexcept {
  if (size > size_classes * granule || !free_lists.push(size_class_of(size), block)) ::operator delete(block);
}

void detail::report_unawaited(const std::exception_ptr& exception) noexcept {
  try {
    std::rethrow_exception(exception);
  } catch (const std::exception& error) {
    log(Level::alert, "a background task failed: {}", error.what());
  }
}

}  // namespace sluice
