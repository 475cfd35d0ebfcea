#include "pipeline/reply_buffer.hpp"

#include "sluice/net/deadline.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {
namespace {

// Even a fast client sometimes fills its socket. Waiting this long in total is cheaper than using a temporary file.
constexpr Duration longest_total_wait{50};

}  // namespace

Task<bool> ReplyBuffer::write(Piece piece) {
  if (has_failed_) co_return false;
  if (!sender_.running()) co_return co_await write_directly(piece);
  memory_ += piece.data;
  if (memory_.size() > limits_.memory_bytes) co_await make_room();
  end_is_queued_ = piece.last;
  start_sending();
  co_return !has_failed_;
}

Task<bool> ReplyBuffer::write_directly(Piece piece) {
  Task<bool> writing = client_.write(piece);
  if (writing.running() && waited_ < longest_total_wait) {
    const Instant started = Clock::now();
    co_await with_deadline(exchange_.worker->loop(), writing, started + (longest_total_wait - waited_));
    waited_ += Clock::now() - started;
  }
  if (!writing.running()) co_return writing.result();
  client_.copy_pending_output();
  sender_ = send_queue(std::move(writing));
  co_return true;
}

Task<> ReplyBuffer::make_room() {
  if (!disk_has_failed_ && (file_ ? file_->size() : 0) + memory_.size() <= limits_.file_bytes) {
    // Replies may use only half of the space, because they can wait for their clients and uploads cannot.
    TempFolder folder = *limits_.folder;
    folder.max_bytes /= 2;
    if (!file_) file_.emplace(exchange_.worker->loop(), std::move(folder));
    const std::optional<std::string> failure = co_await file_->append(memory_);
    if (!failure) co_return;
    disk_has_failed_ = true;
    exchange_.log(Level::warn, "the reply cannot be buffered, so it goes at the client's pace: " + *failure);
  }
  start_sending();
  co_await sender_;
  // The file is replaced rather than reused, because the socket may still refer to pages that sendfile gave it.
  file_.reset();
  file_bytes_sent_ = 0;
}

void ReplyBuffer::start_sending() {
  if (!sender_.running() && !has_failed_) sender_ = send_queue({});
}

Task<> ReplyBuffer::send_queue(Task<bool> unfinished_write) {
  bool is_delivered = true;
  if (unfinished_write) is_delivered = co_await unfinished_write;
  try {
    while (is_delivered) {
      if (file_ && file_bytes_sent_ < file_->size()) {
        const Task<bool> sending =
            client_.write_file(file_->range_from(std::exchange(file_bytes_sent_, file_->size())), false);
        is_delivered = co_await sending;
      } else if (!memory_.empty() || end_is_queued_) {
        const std::string piece = std::exchange(memory_, {});
        is_delivered = co_await client_.write({.data = piece, .last = std::exchange(end_is_queued_, false)});
      } else {
        co_return;
      }
    }
  } catch (const std::exception& exception) {
    exchange_.log(Level::error, exception.what());
  }
  has_failed_ = true;
}

Task<> ReplyBuffer::drain() {
  if (sender_) co_await sender_;
}

}  // namespace sluice
