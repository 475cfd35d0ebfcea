#include "http/head_scanner.hpp"

namespace sluice {

Error HeadScanner::too_long() const { return lines_ == 0 ? uri_too_long : head_too_large; }

HeadScanner::Result HeadScanner::scan(std::string_view input, const HeadLimits& limits) {
  while (true) {
    const std::size_t line_feed = input.find('\n', searched_);
    const bool whole_line = line_feed != std::string_view::npos;
    searched_ = whole_line ? line_feed + 1 : input.size();
    if (searched_ - line_start_ > limits.line) return {.error = too_long()};
    if (searched_ > limits.total) return {.error = head_too_large};
    if (!whole_line) return {};

    std::string_view line = input.substr(line_start_, line_feed - line_start_);
    if (line.ends_with('\r')) {
      line.remove_suffix(1);
    } else {
      saw_bare_line_feed_ = true;
    }
    if (line.empty()) return {.size = searched_};
    if (line[0] == ' ' || line[0] == '\t') return {.error = errors::bad_request.saying("a line starts with a blank")};
    if (lines_ == 0) first_line_size_ = line.size();
    if (lines_++ > limits.fields) return {.error = head_too_large};
    line_start_ = searched_;
  }
}

}  // namespace sluice
