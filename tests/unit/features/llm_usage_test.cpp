#include <random>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "features/llm_usage/model_request.hpp"
#include "features/llm_usage/usage_reader.hpp"
#include "support/model_replies.hpp"

namespace sluice::features::llm_usage {
namespace {

namespace replies = test::model_replies;

const std::pair<std::string, bool> samples[] = {
    {replies::chat, false},
    {replies::responses, false},
    {replies::anthropic, false},
    {replies::gemini, false},
    {"[" + replies::gemini_start + ",\n" + replies::gemini + "]", false},
    {replies::chat_chunks + ": a comment\n\n" + replies::chat_usage + replies::chat_end, true},
    {replies::responses_stream, true},
    {replies::anthropic_stream, true},
    {replies::gemini_stream, true},
    {"data:{\"usage\":{\"prompt_tokens\":30,\rdata: \"completion_tokens\":12}}\r\r", true}};

TEST(UsageReader, ReadsEachFormatSplitAtAnyByte) {
  for (const auto& [text, is_stream] : samples) {
    for (std::size_t at = 0; at <= text.size(); ++at) {
      UsageReader reader{is_stream};
      reader.feed(text.substr(0, at), false);
      reader.feed(text.substr(at), true);
      ASSERT_EQ(reader.final_usage(), (Usage{30, 12, 42})) << at << ' ' << text;
    }
    UsageReader reader{is_stream};
    for (const char& byte : text) reader.feed({&byte, 1}, false);
    reader.feed("", true);
    EXPECT_EQ(reader.final_usage(), (Usage{30, 12, 42})) << text;
  }
}

TEST(UsageReader, AReplyThatIsCutShortNeverGivesAFinalCountThatIsTooLow) {
  for (const auto& [text, is_stream] : samples) {
    for (std::size_t size = 0; size < text.size(); ++size) {
      UsageReader reader{is_stream};
      reader.feed(text.substr(0, size), false);
      ASSERT_EQ(reader.final_usage().value_or(Usage{30, 12, 42}), (Usage{30, 12, 42})) << text.substr(0, size);
    }
  }
}

TEST(UsageReader, DamagedRepliesGiveCountsWithinBounds) {
  std::minstd_rand random{17};
  for (int round = 0; round < 3000; ++round) {
    auto [text, is_stream] = samples[random() % std::size(samples)];
    for (int edit = 0; edit < 3; ++edit)
      text.insert(random() % text.size(), 1 + random() % 20, "9-e\"{[\n"[random() % 7]);
    UsageReader reader{is_stream};
    reader.feed(text, true);
    const Usage usage = reader.final_usage().value_or(Usage{});
    ASSERT_TRUE(usage.total >= 0 && usage.total <= most_tokens) << text;
  }
}

TEST(ModelRequest, ReadsEverySpellingOfTheOutputLimit) {
  for (const char* limit : {R"("max_tokens":500)", R"("max_completion_tokens":500)", R"("max_output_tokens":5e2)",
                            R"("generationConfig":{"maxOutputTokens":500})", R"("max_tokens":250,"n":2)",
                            R"("max_tokens":1,"max_completion_tokens":500)"}) {
    const ModelRequest request =
        ModelRequest::of("/v1/x", fmt::format(R"({{"model":"m","input":"12345678",{}}})", limit));
    EXPECT_EQ(request.model, "m");
    EXPECT_EQ(request.estimate(), 502) << limit;
  }
  EXPECT_FALSE(ModelRequest::of("/v1/x", R"({"max_tokens":-5})").states_output);
  EXPECT_EQ(ModelRequest::of("/v1beta/models/gem:generateContent", "{}").model, "gem");
}

TEST(ModelRequest, AnInlineFileIsNotCountedAsText) {
  const std::string body = fmt::format(R"({{"max_tokens":1,"source":{{"data":"{}"}}}})", std::string(400'000, 'A'));
  EXPECT_EQ(ModelRequest::of("/v1/messages", body).estimate(), 1001);
}

}  // namespace
}  // namespace sluice::features::llm_usage
