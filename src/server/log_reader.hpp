#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

struct gzFile_s;

namespace sluice {

// Reads the lines of a file, which may be gzipped. The name "-" stands for standard input.
class LogReader {
 public:
  static constexpr std::size_t longest_line = 256 * 1024;

  // Both throw std::runtime_error.
  explicit LogReader(const std::string& name);
  // The line is valid until the next call, and has no line end. One that is too long is cut.
  std::optional<std::string_view> next_line();

  // How much of the file has been read, from 0 to 1. It is absent if the file's size is not known.
  std::optional<double> progress() const;
  bool is_cut_short() const { return is_cut_short_; }

 private:
  bool fill();

  std::string name_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
  std::uintmax_t size_ = 0;
  std::string buffer_;
  std::size_t start_ = 0;
  bool is_cut_short_ = false;
};

}  // namespace sluice
