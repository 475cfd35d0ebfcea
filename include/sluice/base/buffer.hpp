#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace sluice {

// Bytes that have been read and not yet parsed.
class Buffer {
 public:
  std::span<char> bytes() { return {storage_.get() + begin_, end_ - begin_}; }
  std::string_view text() const { return {storage_.get() + begin_, end_ - begin_}; }
  bool empty() const { return begin_ == end_; }

  // Returns room for at least `least` more bytes. This invalidates all views of the buffer, even of consumed bytes.
  std::span<char> prepare(std::size_t least);
  void commit(std::size_t count) { end_ += count; }
  void consume(std::size_t count) { begin_ += count; }

  // Empties the buffer, and frees its storage if that is larger than `most_kept`.
  void reset(std::size_t most_kept);

 private:
  std::unique_ptr<char[]> storage_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace sluice
