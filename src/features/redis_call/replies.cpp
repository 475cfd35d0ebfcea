#include "features/redis_call/replies.hpp"

#include "sluice/base/crypto.hpp"

namespace sluice::features::redis_call {
namespace {

constexpr Error call_failed{500, "redis_error", "Redis refused the call", Fault::gateway};

void append_json(std::string& out, RedisValue value) {
  using enum RedisValue::Type;
  if (value.type() == nil) {
    out += "null";
  } else if (value.type() == integer) {
    append_integer(out, value.integer());
  } else if (value.type() == array) {
    out += '[';
    for (std::size_t i = 0; i < value.size(); ++i) append_json(out += i > 0 ? "," : "", value[i]);
    out += ']';
  } else if (!is_utf8(value.text())) {
    out += R"({"base64":")" + to_base64(value.text()) + R"("})";
  } else {
    append_json_escaped(out += value.type() == error ? R"({"error":")" : "\"", value.text());
    out += value.type() == error ? R"("})" : "\"";
  }
}

}  // namespace

// Redis names every script "user_script" in its errors, so the line number is moved onto the script's real name.
Verdict fail(const RedisResult& result, std::string source, Exchange& exchange) {
  exchange.backend.was_reached |= !result.nothing_ran();
  if (result.outcome() != RedisResult::Outcome::replied || result.nothing_ran())
    return exchange.fail(errors::redis_unavailable);
  constexpr std::string_view mark = "user_script:";
  const std::string_view message = result.failure();
  if (const std::size_t at = message.rfind(mark); at != std::string_view::npos) {
    const std::string_view line = message.substr(at + mark.size());
    source.append(":").append(line.substr(0, line.find_first_not_of("0123456789")));
  }
  exchange.log(Level::error,
               fmt::format("{}: {}", source, message.substr(0, message.rfind(" script: ")).substr(0, 1024)));
  return exchange.fail(call_failed);
}

Verdict respond_with(RedisValue value, Exchange& exchange) {
  std::string text;
  append_json(text, value);
  return exchange.respond_data_text(text);
}

}  // namespace sluice::features::redis_call
