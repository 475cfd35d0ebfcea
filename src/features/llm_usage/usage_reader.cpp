#include "features/llm_usage/usage_reader.hpp"

#include <algorithm>
#include <utility>

#include "features/llm_usage/model_request.hpp"

namespace sluice::features::llm_usage {
namespace {

constexpr std::size_t longest_number = 32;

}  // namespace

UsageReader::UsageReader(bool is_event_stream)
    : is_event_stream_(is_event_stream),
      scanner_(longest_number, [this](const JsonScanner::Scalar& value) { note(value); }) {}

void UsageReader::feed(std::string_view piece, bool last) {
  if (is_event_stream_) {
    feed_events(piece);
  } else {
    scanner_.feed(piece);
  }
  if (scanner_.is_complete() || last) end_document();
  is_final_ |= last && has_running_counts_;
}

void UsageReader::feed_events(std::string_view piece) {
  constexpr std::size_t longest_field_name = 8;
  while (!piece.empty()) {
    if (std::exchange(follows_carriage_return_, false) && piece[0] == '\n') {
      piece.remove_prefix(1);
      continue;
    }
    const std::string_view part = piece.substr(0, piece.find_first_of(line_ == Line::name ? ":\r\n" : "\r\n"));
    piece.remove_prefix(part.size());
    if (line_ == Line::data) scanner_.feed(part);
    if (line_ == Line::name) field_name_ += part.substr(0, longest_field_name - field_name_.size());
    if (piece.empty()) return;
    if (piece[0] == ':')
      line_ = field_name_ == "data" || field_name_ ==
                                           "\xef\xbb\xbf"
                                           "data"
                  ? Line::data
                  : Line::other;
    if (piece[0] != ':') end_line();
    follows_carriage_return_ = piece[0] == '\r';
    piece.remove_prefix(1);
  }
}

// An event's data may go on over several lines, and ends at an empty one.
void UsageReader::end_line() {
  if (line_ == Line::data) scanner_.feed("\n");
  if (scanner_.is_complete() || (line_ == Line::name && field_name_.empty())) end_document();
  line_ = Line::name;
  field_name_.clear();
}

void UsageReader::end_document() {
  // Every count is a running total, so the latest one stands.
  for (std::size_t i = 0; i < counts && scanner_.is_complete(); ++i) counts_[i] = pending_[i].value_or(counts_[i]);
  is_final_ |= scanner_.is_complete() && pending_is_final_;
  pending_ = {};
  pending_is_final_ = false;
  scanner_.reset();
}

void UsageReader::note(const JsonScanner::Scalar& value) {
  static constexpr std::pair<std::string_view, Count> names[] = {{"prompt_tokens", prompt},
                                                                 {"promptTokenCount", prompt},
                                                                 {"input_tokens", input},
                                                                 {"cache_creation_input_tokens", cache_write},
                                                                 {"cache_read_input_tokens", cache_read},
                                                                 {"toolUsePromptTokenCount", tool_prompt},
                                                                 {"completion_tokens", output},
                                                                 {"output_tokens", output},
                                                                 {"candidatesTokenCount", output},
                                                                 {"thoughtsTokenCount", thoughts},
                                                                 {"total_tokens", total},
                                                                 {"totalTokenCount", total}};
  static constexpr std::string_view texts[] = {"content",           "text",      "delta",       "thinking",
                                               "reasoning_content", "arguments", "partial_json"};
  if (value.path.empty()) return;
  const std::string& name = value.path.back();
  // Without an event stream, Gemini streams an array of replies.
  std::span<const std::string> parents = value.path.first(value.path.size() - 1);
  if (!parents.empty() && parents[0].empty()) parents = parents.subspan(1);
  if (value.is_string && std::ranges::count(texts, name) > 0) text_bytes_ += value.size;

  // A "usage" anywhere else could be the model's own output, such as a tool's arguments.
  const bool is_start = parents.size() == 2 && parents[0] == "message";
  if (is_start || (parents.size() == 2 && parents[0] == "response")) parents = parents.subspan(1);
  if (parents.size() != 1 || (parents[0] != "usage" && parents[0] != "usageMetadata")) return;
  const auto* known = std::ranges::find(names, name, &std::pair<std::string_view, Count>::first);
  const std::optional<std::int64_t> tokens = parse_tokens(value.text);
  if (known == std::end(names) || !tokens) return;
  pending_[known->second] = tokens;
  const bool is_running = parents[0] == "usageMetadata";
  has_running_counts_ |= is_running;
  pending_is_final_ |= !is_start && !is_running && *tokens > 0;
  if (is_running && !is_event_stream_) counts_[known->second] = *tokens;
}

// OpenAI and Gemini count cached tokens inside the prompt, and Anthropic beside it.
Usage UsageReader::counted() const {
  Usage usage{counts_[prompt] > 0 ? counts_[prompt] + counts_[tool_prompt]
                                  : counts_[input] + counts_[cache_write] + counts_[cache_read],
              counts_[output] + counts_[thoughts]};
  usage.total = std::min(std::max(counts_[total], usage.input + usage.output), most_tokens);
  return usage;
}

std::optional<Usage> UsageReader::final_usage() const { return is_final_ ? std::optional{counted()} : std::nullopt; }

Usage UsageReader::usage_so_far() const {
  Usage usage = counted();
  usage.output = std::max(usage.output, tokens_in(text_bytes_));
  usage.total = std::max(usage.total, usage.input + usage.output);
  return usage;
}

}  // namespace sluice::features::llm_usage
