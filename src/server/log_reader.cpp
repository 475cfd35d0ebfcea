#include "server/log_reader.hpp"

#include <unistd.h>
#include <zlib.h>

#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <utility>

#include <fmt/core.h>

namespace sluice {

LogReader::LogReader(const std::string& name)
    : name_(name), file_(name == "-" ? gzdopen(::dup(STDIN_FILENO), "rb") : gzopen(name.c_str(), "rb"), gzclose) {
  if (!file_)
    throw std::runtime_error{fmt::format(R"(cannot open "{}": {})", name, std::generic_category().message(errno))};
  gzbuffer(file_.get(), longest_line);
  std::error_code unknown;
  if (const std::uintmax_t size = std::filesystem::file_size(name, unknown); !unknown) size_ = size;
  if (fill() && buffer_.starts_with("\xef\xbb\xbf")) start_ = 3;
}

bool LogReader::fill() {
  buffer_.erase(0, std::exchange(start_, 0));
  const std::size_t kept = buffer_.size();
  buffer_.resize(kept + longest_line);
  const int count = gzread(file_.get(), buffer_.data() + kept, longest_line);
  int error = Z_OK;
  const char* cause = gzerror(file_.get(), &error);
  is_cut_short_ |= error == Z_BUF_ERROR;
  if (count < 0 && !is_cut_short_) throw std::runtime_error{fmt::format(R"(cannot read "{}": {})", name_, cause)};
  buffer_.resize(kept + std::max(count, 0));
  return count > 0;
}

std::optional<std::string_view> LogReader::next_line() {
  std::size_t end = buffer_.find('\n', start_);
  while (end == std::string::npos) {
    buffer_.resize(std::min(buffer_.size(), start_ + longest_line));
    if (fill()) {
      end = buffer_.find('\n');
    } else if (buffer_.empty()) {
      return std::nullopt;
    } else {
      end = buffer_.size();
      buffer_ += '\n';
    }
  }
  std::string_view line = std::string_view{buffer_}.substr(start_, std::min(end - start_, longest_line));
  start_ = end + 1;
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

std::optional<double> LogReader::progress() const {
  return size_ == 0 ? std::nullopt
                    : std::optional{static_cast<double>(gzoffset(file_.get())) / static_cast<double>(size_)};
}

}  // namespace sluice
