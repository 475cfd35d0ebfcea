#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>

#include "sluice/base/descriptor.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

// The error that is thrown when a file cannot be read up to its stated size.
class FileError : public std::runtime_error {
 public:
  // `error` is an errno value, or 0 if the file ended early.
  explicit FileError(int error);
};

// Part of an open file. It shares the descriptor, so the file stays open while a thread reads it.
struct FileRange {
  void remove_prefix(std::uint64_t count) {
    offset += count;
    size -= count;
  }
  // Whether the range can be read without waiting for the disk. This only samples the range, so it can miss small gaps.
  bool is_in_page_cache() const;

  Loop* loop = nullptr;
  std::shared_ptr<const Descriptor> file;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Reads a range piece by piece without blocking the loop. What is not in the page cache is read by the thread pool.
class FileReader {
 public:
  explicit FileReader(FileRange range) : rest_(std::move(range)) {}

  // The piece is valid until the next read. Throws FileError.
  Task<std::string_view> read();
  bool at_end() const { return rest_.size == 0; }

 private:
  FileRange rest_;
  std::shared_ptr<char[]> buffer_;
  unsigned pieces_ = 0;
};

// Opens a path without waiting for the disk. It fails with EAGAIN unless the kernel has the whole path in memory.
Descriptor open_cached(int folder, const char* path, std::uint64_t flags, bool follows_links);

// Reads only what is in the page cache. The result is not positive if nothing is there.
ssize_t read_cached(int descriptor, std::span<char> space, std::uint64_t offset);

}  // namespace sluice
