#pragma once

#include <string>
#include <string_view>

namespace sluice::test {

bool file_exists(const std::string& path);

/// Empty if the file is missing, so that a test can poll for a log that is not there yet.
std::string read_file(const std::string& path);

/// Creates missing folders.
void write_file(const std::string& path, std::string_view text);

/// A path inside the checkout.
std::string source_path(std::string_view relative);

/// A new folder, removed with all that is in it.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  const std::string& path() const { return path_; }
  std::string path(std::string_view relative) const { return path_ + "/" + std::string{relative}; }
  std::string read(std::string_view relative) const { return read_file(path(relative)); }
  void write(std::string_view relative, std::string_view text) const { write_file(path(relative), text); }

 private:
  std::string path_;
};

}  // namespace sluice::test
