#pragma once

#include <optional>
#include <string>

#include "sluice/pipeline/reply_writer.hpp"

namespace sluice {

// The last link of a buffered reply's chain. It passes each piece straight to a client that keeps up. For a slower
// client, it queues the reply in memory and then in a temporary file, and a separate task sends the queue. When both
// are full, or the disk fails, a write waits for the client again.
class ReplyBuffer final : public ReplySink {
 public:
  ReplyBuffer(Exchange& exchange, ReplySink& client, const ReplyBuffering& limits)
      : exchange_(exchange), client_(client), limits_(limits) {}

  Task<bool> write(Piece piece) override;
  // Ends when all that was written has been sent, or the client has gone.
  Task<> drain();

 private:
  Task<bool> write_directly(Piece piece);
  Task<> make_room();
  void start_sending();
  Task<> send_queue(Task<bool> unfinished_write);

  Exchange& exchange_;
  ReplySink& client_;
  const ReplyBuffering& limits_;
  // The queue is the unsent part of the file, followed by the memory.
  std::optional<TempFile> file_;
  std::uint64_t file_bytes_sent_ = 0;
  std::string memory_;
  bool end_is_queued_ = false;
  bool has_failed_ = false;
  bool disk_has_failed_ = false;
  Clock::duration waited_{};
  Task<> sender_;
};

}  // namespace sluice
