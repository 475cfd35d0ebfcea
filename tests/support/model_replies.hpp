// Replies of model APIs. Each has 30 tokens of input, of which some are cached, and 12 of output.
#pragma once

#include <string>

namespace sluice::test::model_replies {

inline const std::string chat =
    R"({"choices":[{"message":{"content":"Hi","tool_calls":[{"usage":{"total_tokens":1}}]}}],"usage":{"prompt_tokens":30,)"
    R"("completion_tokens":12,"total_tokens":42,"prompt_tokens_details":{"cached_tokens":20}}})";

inline const std::string chat_chunks = R"(data: {"choices":[{"index":0,"delta":{"content":"Hi "}}],"usage":null})"
                                       "\n\n"
                                       R"(data: {"choices":[{"index":0,"delta":{"content":"there"}}],"usage":null})"
                                       "\n\n";
inline const std::string chat_usage =
    R"(data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":12,"total_tokens":42}})"
    "\n\n";
inline const std::string chat_end = "data: [DONE]\n\n";

inline const std::string responses =
    R"({"output":[],"usage":{"input_tokens":30,"input_tokens_details":{"cached_tokens":20},"output_tokens":12,"total_tokens":42}})";

inline const std::string responses_stream =
    "event: response.created\n"
    R"(data: {"type":"response.created","response":{"usage":null}})"
    "\n\nevent: response.completed\n"
    R"(data: {"type":"response.completed","response":)" +
    responses + "}\n\n";

inline const std::string anthropic =
    R"({"content":[{"type":"text","text":"Hi"}],"usage":{"input_tokens":5,"cache_creation_input_tokens":10,)"
    R"("cache_read_input_tokens":15,"output_tokens":12}})";

inline const std::string anthropic_stream =
    "event: message_start\n"
    R"(data: {"type":"message_start","message":{"id":"m","role":"assistant","content":[],"usage":{"input_tokens":5,)"
    R"("cache_creation_input_tokens":10,"cache_read_input_tokens":15,"output_tokens":1}}})"
    "\n\nevent: content_block_start\n"
    R"(data: {"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}})"
    "\n\nevent: content_block_delta\n"
    R"(data: {"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hi there"}})"
    "\n\nevent: content_block_stop\n"
    R"(data: {"type":"content_block_stop","index":0})"
    "\n\nevent: message_delta\n"
    R"(data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":12}})"
    "\n\nevent: message_stop\n"
    R"(data: {"type":"message_stop"})"
    "\n\n";

inline const std::string gemini_start =
    R"({"candidates":[{"content":{"parts":[{"text":"Hi"}]}}],"usageMetadata":{"promptTokenCount":30,"totalTokenCount":30}})";
inline const std::string gemini =
    R"({"candidates":[],"usageMetadata":{"promptTokenCount":30,"cachedContentTokenCount":20,"candidatesTokenCount":7,)"
    R"("thoughtsTokenCount":5,"totalTokenCount":42}})";
inline const std::string gemini_stream = "data: " + gemini_start + "\r\n\r\ndata: " + gemini + "\r\n\r\n";

}  // namespace sluice::test::model_replies
