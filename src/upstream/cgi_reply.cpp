#include "sluice/upstream/cgi.hpp"

namespace sluice::upstream {
namespace {

std::string_view status_of(std::string_view head) {
  std::string_view status = "200";
  while (!head.empty()) {
    std::string_view line = take_until(head, '\n');
    if (line.ends_with('\r')) line.remove_suffix(1);
    const std::string_view name = take_until(line, ':');
    if (equals_ignoring_case(name, "Status")) return trim(line);
    if (equals_ignoring_case(name, "Location")) status = "302";
  }
  return status;
}

}  // namespace

Parsed CgiReplyParser::parse_head(std::string_view input, bool answers_head_request, std::size_t largest_head,
                                  Arena& arena, Response& head) {
  // uWSGI starts its status line with the client's protocol, though it always writes HTTP/1.
  constexpr std::string_view http2 = "HTTP/2.0";
  if (http2.starts_with(input)) return {};
  if (input.starts_with(http2)) {
    const std::string text = std::string{"HTTP/1.1"}.append(input.substr(http2.size(), largest_head));
    return parser_.parse_response_head(text, answers_head_request, arena, head, largest_head);
  }
  if (input.starts_with("HTTP/"))
    return parser_.parse_response_head(input, answers_head_request, arena, head, largest_head);

  // `searched_` is the start of the first line that has not been seen whole.
  std::size_t size = 0;
  for (std::size_t end = 0; size == 0 && (end = input.find('\n', searched_)) != std::string_view::npos;) {
    const std::string_view line = input.substr(searched_, end - searched_);
    searched_ = end + 1;
    if (line.empty() || line == "\r") size = searched_;
  }
  if ((size == 0 ? input.size() : size) > largest_head)
    return {.error = errors::bad_request.saying("the head is too large")};
  if (size == 0) return {};
  searched_ = 0;
  const std::string_view fields = input.substr(0, size);
  const std::string text = std::string{"HTTP/1.0 "}.append(status_of(fields)).append("\r\n").append(fields);
  const Parsed parsed = parser_.parse_response_head(text, answers_head_request, arena, head, text.size());
  if (parsed.error) return parsed;
  if (!parsed.complete || head.status < 200) return {.error = errors::bad_request.saying("the status is not valid")};
  return {.consumed = size, .complete = true};
}

}  // namespace sluice::upstream
