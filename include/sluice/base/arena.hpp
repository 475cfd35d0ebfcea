#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory_resource>
#include <string_view>

namespace sluice {

// Storage that lasts as long as one request. The first 2 KiB cost no allocation.
class Arena {
 public:
  void* allocate(std::size_t size, std::size_t alignment) { return resource_.allocate(size, alignment); }
  char* allocate_text(std::size_t size) { return static_cast<char*>(allocate(size, 1)); }

  std::string_view keep(std::string_view text) {
    if (text.empty()) return "";
    return {static_cast<char*>(std::memcpy(allocate_text(text.size()), text.data(), text.size())), text.size()};
  }
  std::string_view keep_integer(std::int64_t value);
  std::string_view join(std::initializer_list<std::string_view> pieces);

  void reset() { resource_.release(); }

 private:
  alignas(std::max_align_t) std::byte first_block_[2048];
  std::pmr::monotonic_buffer_resource resource_{first_block_, sizeof first_block_};
};

}  // namespace sluice
