#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/base/arena.hpp"
#include "sluice/base/json_scanner.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

// One request of an access log. The texts are valid for as long as the line and the parser's arena are.
struct LogLine {
  // The value that the log gives for a variable, such as "status" or "http_user_agent".
  std::optional<std::string_view> find(std::string_view variable) const;

  std::int64_t unix_ms = 0;
  std::string_view client;
  std::string_view method;
  std::string_view target;
  std::string_view host;
  std::vector<Field> variables;
};

// Reads lines of nginx's combined format, and JSON objects whose members are named as variables are, or as in Sluice's
// own JSON log.
class LogLineParser {
 public:
  explicit LogLineParser(Arena& arena);
  LogLineParser(const LogLineParser&) = delete;

  // Returns null if the line cannot be read. The result is valid until the next call.
  const LogLine* parse(std::string_view text);

 private:
  bool parse_combined(std::string_view text);
  bool parse_json(std::string_view text);
  void add_member(const JsonScanner::Scalar& value);
  std::optional<std::string_view> take_quoted(std::string_view& rest);
  bool read_request(std::string_view request_line);
  bool read_time(std::string_view text);

  Arena& arena_;
  JsonScanner scanner_;
  LogLine line_;
  std::string_view time_;
  std::string_view request_;
  // Parsing a time is slow, and many lines share their hour.
  std::string hour_text_;
  std::optional<std::int64_t> hour_;
};

}  // namespace sluice
