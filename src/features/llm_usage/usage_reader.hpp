#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/base/json_scanner.hpp"

namespace sluice::features::llm_usage {

struct Usage {
  bool operator==(const Usage&) const = default;

  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t total = 0;
};

// Finds the token counts in a reply of OpenAI's chat or Responses API, or of Anthropic's or Gemini's. The reply is JSON
// or an event stream, and may be split anywhere.
class UsageReader {
 public:
  explicit UsageReader(bool is_event_stream);
  UsageReader(const UsageReader&) = delete;

  void feed(std::string_view piece, bool last);

  // The result is absent unless the reply has given its final counts.
  std::optional<Usage> final_usage() const;
  // The least that the reply so far has probably cost, by its counts and by the text that it has carried.
  Usage usage_so_far() const;

 private:
  enum Count { prompt, input, cache_write, cache_read, tool_prompt, output, thoughts, total, counts };
  enum class Line { name, data, other };

  void feed_events(std::string_view piece);
  void end_line();
  void end_document();
  void note(const JsonScanner::Scalar& value);
  Usage counted() const;

  bool is_event_stream_;
  JsonScanner scanner_;
  Line line_ = Line::name;
  std::string field_name_;
  bool follows_carriage_return_ = false;

  // A document's counts are taken only once it is whole, because the next piece could go on with a number.
  std::array<std::optional<std::int64_t>, counts> pending_{};
  bool pending_is_final_ = false;
  std::array<std::int64_t, counts> counts_{};
  bool is_final_ = false;
  bool has_running_counts_ = false;
  std::size_t text_bytes_ = 0;
};

}  // namespace sluice::features::llm_usage
