#pragma once

#include <optional>

#include "sluice/net/temp_file.hpp"
#include "sluice/pipeline/reply_filter.hpp"

namespace sluice {

class ReplyBuffer;

// How much of a reply may wait for a slow client, so that whatever makes the reply can finish.
struct ReplyBuffering {
  std::size_t memory_bytes = 64 * 1024;
  std::uint64_t file_bytes = 1024 * 1024 * 1024;
  std::shared_ptr<const TempFolder> folder;
};

// The start of a request's filter chain. A handler that has its whole reply in hand need not use it: the driver
// writes Exchange::response when the handler ends.
class ReplyWriter {
 public:
  explicit ReplyWriter(Exchange& exchange) : exchange_(exchange) {}

  // The first write sends the head too. A write gives false once the client has gone.
  Task<bool> write(Piece piece) { return first_sink().write(piece); }
  Task<bool> write(std::string_view data, bool last) { return write({.data = data, .last = last}); }
  Task<bool> write_file(FileRange range, bool last) { return first_sink().write_file(std::move(range), last); }
  // Whether a handler has written the head, although a filter may still be holding it.
  bool head_sent() const { return state_.head_sent; }
  // Whether the head has got past this request's own filters, and reached those of the route.
  bool head_is_filtered() const { return state_.head_is_filtered; }

  // Whether a filter of this stage would change the body, so that a range of the original would be wrong.
  bool is_changed_by(FilterStage stage) const;
  // A filter that has given the client all that it asked for says so here, and then refuses further writes.
  void note_early_end() { state_.has_ended_early = true; }
  bool has_ended_early() const { return state_.has_ended_early; }
  // The bytes a second at which the client gets the reply, where 0 is no limit. Setting it overrides `limit_rate`.
  std::uint64_t rate_limit() const;
  void set_rate_limit(std::uint64_t rate) { state_.rate_limit = rate; }

  // Adds a filter for this request alone, ahead of the route's own. Within a stage, the newest runs first.
  void add_filter(FilterStage stage, BodyFilter& filter);
  // Removes the first filter. If it has passed nothing on, another reply can be given.
  void remove_first_filter();
  // Replaces the reply with the default page of this status, and drops the handler's later writes. Call it from
  // ReplyFilter::open().
  BodyFilter* replace(int status);
  // From here on a write does not wait for a slow client, within these limits. Call it before the first write.
  void enable_buffering(const ReplyBuffering& limits) { state_.buffering = &limits; }
  bool buffers() const { return state_.buffering != nullptr; }
  void disable_buffering() { state_.buffering = nullptr; }
  // Returns null unless the reply is being buffered.
  ReplyBuffer* buffer() const { return state_.buffer; }

  void reset() { state_ = {}; }

 private:
  friend class BodyFilter;

  struct State {
    ReplySink* first = nullptr;
    BodyFilter* own_filters = nullptr;
    const ReplyBuffering* buffering = nullptr;
    ReplyBuffer* buffer = nullptr;
    std::optional<std::uint64_t> rate_limit;
    bool has_ended_early = false;
    bool head_sent = false;
    bool head_passed_first_filter = false;
    bool head_is_filtered = false;
  };

  ReplySink& first_sink() {
    state_.head_sent = true;
    if (!state_.first) state_.first = &open_route_filters(0);
    return *state_.first;
  }
  ReplySink& open_route_filters(std::size_t start);
  ReplySink& open_throttle();

  Exchange& exchange_;
  State state_;
};

}  // namespace sluice
