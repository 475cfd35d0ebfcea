#include "redis/resp.hpp"

#include <new>

#include <hiredis/hiredis.h>

#include "sluice/base/text.hpp"

namespace sluice::redis {

namespace {

void append_header(std::string& out, char type, std::size_t count) {
  out += type;
  append_integer(out, static_cast<std::int64_t>(count));
  out += "\r\n";
}

}  // namespace

// hiredis's own encoder calls sprintf for each word, which was a tenth of the gateway's work for a claim.
void append_command(std::string& out, const RedisWords& words) {
  append_header(out, '*', words.size());
  for (std::size_t i = 0; i < words.size(); ++i) {
    append_header(out, '$', words[i].size());
    out.append(words[i]) += "\r\n";
  }
}

struct ReplyReader::Impl {
  Impl() {
    if (!reader) throw std::bad_alloc{};
    usual = bounded = *reader->fn;
    // hiredis allocates an array as soon as it has read the length, however large that is.
    bounded.createArray = [](const redisReadTask* task, auto count) -> void* {
      Impl& self = *static_cast<Impl*>(task->privdata);
      self.elements += count;
      return self.elements > most_elements ? nullptr : self.usual.createArray(task, count);
    };
    reader->fn = &bounded;
    reader->privdata = this;
  }

  redisReplyObjectFunctions usual{};
  redisReplyObjectFunctions bounded{};
  std::unique_ptr<redisReader, void (*)(redisReader*)> reader{redisReaderCreate(), redisReaderFree};
  std::size_t elements = 0;  // Both counts are for the reply that is being read.
  std::size_t bytes = 0;
};

ReplyReader::ReplyReader() : impl_(std::make_unique<Impl>()) {}
ReplyReader::~ReplyReader() = default;

void ReplyReader::feed(std::string_view bytes) {
  impl_->bytes += bytes.size();
  if (fault_.empty()) redisReaderFeed(impl_->reader.get(), bytes.data(), bytes.size());
}

std::optional<RedisResult> ReplyReader::next() {
  if (!fault_.empty()) return std::nullopt;
  void* reply = nullptr;
  const int status = redisReaderGetReply(impl_->reader.get(), &reply);
  if (reply) {
    impl_->elements = 0;
    impl_->bytes = impl_->reader->len - impl_->reader->pos;
    return RedisResult{static_cast<redisReply*>(reply)};
  }
  if (impl_->elements > most_elements || impl_->bytes > most_bytes) {
    fault_ = "a reply has more than 64 MiB or 1,048,576 elements";
  } else if (status != REDIS_OK) {
    fault_ = std::string{"a reply could not be read: "} + impl_->reader->errstr;
  }
  return std::nullopt;
}

bool ReplyReader::holds_bytes() const { return impl_->bytes > 0; }

}  // namespace sluice::redis
