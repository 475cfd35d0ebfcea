#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice::features::llm_usage {

inline constexpr std::int64_t most_tokens = 1'000'000'000'000;

// This is about right for English text and for code.
constexpr std::int64_t tokens_in(std::size_t bytes) { return static_cast<std::int64_t>((bytes + 3) / 4); }

// Reads a count of tokens as JSON may spell it. The result is absent if it is negative or no number.
std::optional<std::int64_t> parse_tokens(std::string_view text);

// What a request to a model says about its cost.
struct ModelRequest {
  static ModelRequest of(std::string_view path, std::string_view body);

  std::int64_t estimate() const { return input_tokens + output_tokens; }

  std::string model;
  std::int64_t input_tokens = 0;
  std::int64_t output_tokens = 0;
  bool states_output = true;  // The request limits its output, or has none.
};

// Makes a streamed call to OpenAI's chat or completions API ask for its usage. The result is absent for any other body.
std::optional<std::string> with_usage_included(std::string_view path, std::string_view body);

}  // namespace sluice::features::llm_usage
