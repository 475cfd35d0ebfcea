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

// A file which only grows. The thread pool makes, writes and closes it, so the loop never waits for the
// disk. Its space is freed when the last range of it has gone.
class TempFile {
 public:
  enum class Name { none, until_closed, kept };

  TempFile(Loop& loop, TempFolder folder, Name name = Name::none);
  // Stands for a file that exists already. Throws std::system_error.
  TempFile(Loop& loop, const std::filesystem::path& existing);

  // Appends the bytes and empties the string. On failure, the string is unchanged and the cause is returned.
  Task<std::optional<std::string>> append(std::string& bytes);
  // Appends on this thread, which may wait for the disk. Throws std::runtime_error.
  void append_now(std::string_view bytes);
  // A path by which the file can be opened, even if it has no name.
  std::string path() const;
  std::uint64_t size() const { return size_; }
  FileRange range_from(std::uint64_t offset) const;

 private:
  struct Shared;

  Loop& loop_;
  std::shared_ptr<Shared> shared_;
  std::uint64_t size_ = 0;
};

}  // namespace sluice
