#pragma once

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

#include "sluice/net/file.hpp"

namespace sluice {

// Where temporary files are made, and how much all of the process's temporary files may hold together.
struct TempFolder {
  std::filesystem::path path;
  std::uint64_t max_bytes = 0;
  std::shared_ptr<std::atomic<std::uint64_t>> bytes_in_use;
};

// A file with no name, which only grows. The thread pool makes, writes and closes it, so the loop never waits for the
// disk. Its space is freed when the last range of it has gone.
class TempFile {
 public:
  TempFile(Loop& loop, TempFolder folder);

  // Appends the bytes and empties the string. On failure, the string is unchanged and the cause is returned.
  Task<std::optional<std::string>> append(std::string& bytes);
  std::uint64_t size() const { return size_; }
  FileRange range_from(std::uint64_t offset) const;

 private:
  struct Shared;

  Loop& loop_;
  std::shared_ptr<Shared> shared_;
  std::uint64_t size_ = 0;
};

}  // namespace sluice
