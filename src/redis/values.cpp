#include <algorithm>

#include <hiredis/hiredis.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/redis/redis.hpp"

namespace sluice {

RedisValue::Type RedisValue::type() const {
  switch (reply_ ? reply_->type : REDIS_REPLY_NIL) {
    case REDIS_REPLY_INTEGER: return Type::integer;
    case REDIS_REPLY_STRING: return Type::string;
    case REDIS_REPLY_STATUS: return Type::status;
    case REDIS_REPLY_ERROR: return Type::error;
    case REDIS_REPLY_ARRAY: return Type::array;
    default: return Type::nil;
  }
}

std::int64_t RedisValue::integer() const { return reply_ ? reply_->integer : 0; }

std::string_view RedisValue::text() const {
  return reply_ && reply_->str ? std::string_view{reply_->str, reply_->len} : "";
}

std::size_t RedisValue::size() const { return reply_ ? reply_->elements : 0; }

RedisValue RedisValue::operator[](std::size_t index) const {
  return RedisValue{reply_ && index < reply_->elements ? reply_->element[index] : nullptr};
}

void RedisResult::Free::operator()(redisReply* reply) const { freeReplyObject(reply); }

bool RedisResult::is_error(std::string_view code) const {
  if (value().type() != RedisValue::Type::error) return false;
  std::string_view text = value().text();
  return take_until(text, ' ') == code;
}

bool RedisResult::nothing_ran() const {
  constexpr std::string_view refusals[] = {"OOM",      "LOADING", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "READONLY",
                                           "NOSCRIPT", "BUSY",    "NOREPLICAS", "MISCONF",     "MOVED",    "ASK"};
  return outcome_ == Outcome::not_sent ||
         std::ranges::any_of(refusals, [this](std::string_view code) { return is_error(code); });
}

RedisWords::RedisWords(std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) add(word);
}

RedisWords& RedisWords::add(std::string_view word) {
  ends_.push_back(text_.append(word).size());
  return *this;
}

RedisWords& RedisWords::add(std::int64_t number) {
  append_integer(text_, number);
  ends_.push_back(text_.size());
  return *this;
}

RedisWords& RedisWords::add_all(const RedisWords& words) {
  for (const std::size_t end : words.ends_) ends_.push_back(text_.size() + end);
  text_ += words.text_;
  return *this;
}

std::string_view RedisWords::operator[](std::size_t index) const {
  const std::size_t start = index == 0 ? 0 : ends_[index - 1];
  return std::string_view{text_}.substr(start, ends_[index] - start);
}

RedisScript::RedisScript(std::string source) : source_(std::move(source)), digest_(to_hex(sha1(source_))) {}

std::string redis_pattern_for_prefix(std::string_view prefix) {
  std::string pattern;
  for (const char c : prefix) {
    if (std::string_view{"*?[]\\"}.find(c) != std::string_view::npos) pattern += '\\';
    pattern += c;
  }
  return pattern + '*';
}

}  // namespace sluice
