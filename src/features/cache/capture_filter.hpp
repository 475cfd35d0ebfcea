#pragma once

#include <vector>

#include "features/cache/fill_lock.hpp"
#include "features/cache/settings.hpp"
#include "features/cache/store.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {

// The body filter that collects a reply for the cache. While the filter exists, the request is an unconditional GET, or
// carries the validators of the expired entry.
//
// A reply that arrives quickly is held until it has been stored, and is then served like a hit. A slower reply is also
// forwarded to the client as it arrives.
class CaptureFilter final : public BodyFilter {
 public:
  enum class State {
    awaiting_head,
    collecting,
    complete,
    passing,     // The reply cannot be stored, and goes on to the client.
    superseded,  // The reply is a failure, and the expired entry is to be served instead.
    abandoned,   // The reply cannot be stored, and nobody wants the rest of it.
  };

  CaptureFilter(Exchange& exchange, const Settings& settings, const LookupRequest& lookup, const LookupResult& result);
  ~CaptureFilter() override;

  Task<bool> write(Piece piece) override;
  Task<bool> write_file(FileRange range, bool last) override;
  // Call this when the content handler returns. It captures a reply that was left in Exchange::response.
  void finish(Verdict verdict);

  State state() const { return state_; }
  // The result is absent if the reply may not be stored.
  const std::optional<Cacheability>& cacheability() const { return cacheability_; }
  bool is_revalidation() const { return is_revalidation_; }
  CachedReply make_reply();

  // Whether the expired entry may be served in place of the failure in Exchange::error or Exchange::response.
  bool expired_entry_may_stand_in() const;
  // Whether the client has been sent the start of the reply.
  bool is_forwarding() const { return is_forwarding_; }
  // Sends the client the collected bytes that it has not yet been sent. If `last` is set, this ends the reply.
  Task<bool> forward_rest(bool last);
  // Puts Exchange::response back as earlier phases left it.
  void reset_response() { exchange_.response = {.headers = earlier_headers_}; }

 private:
  void check_cacheability();
  std::uint64_t collected_bytes() const { return spooled_bytes_ + body_.size(); }
  Task<bool> spool_body();
  bool has_waiting_client() const;
  void on_timer();
  void start_forwarding();
  Task<> forward_collected();
  Task<bool> forward_next(bool last);
  Task<bool> forward_remainder(bool last);
  Task<bool> pass_on(Piece piece);
  void stop_collecting_for_room();
  void stop_collecting();
  void restore_request();

  Exchange& exchange_;
  const Settings& settings_;
  const LookupRequest& lookup_;
  const LookupResult& result_;
  BodySpool* spool_;
  std::string_view method_;
  Headers client_headers_;
  Headers earlier_headers_;
  bool ignored_client_abort_;
  MemoryBudget::Reservation reservation_;

  State state_ = State::awaiting_head;
  std::optional<Cacheability> cacheability_;
  bool is_revalidation_ = false;
  Response reply_;
  std::vector<Field> hidden_fields_;
  std::uint64_t spooled_bytes_ = 0;
  std::string body_;  // This is what has arrived after the spooled bytes.

  Instant collect_until_;
  bool is_forwarding_ = false;
  bool client_has_gone_ = false;
  std::uint64_t forwarded_bytes_ = 0;
  Timer timer_;
  Task<> forwarder_;
  Task<bool> early_end_;  // This task ends the reply while the content handler is still running.
};

}  // namespace sluice::features::cache
