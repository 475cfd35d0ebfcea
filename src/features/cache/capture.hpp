#pragma once

#include "features/cache/policy.hpp"
#include "features/cache/shelf.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {

// The filter that collects a reply for the cache. While it exists, the request asks the origin for the whole reply in
// the client's place.
//
// A reply that arrives quickly is held until it has been stored, so the client gets it as a hit would be given. A
// slower one is also forwarded as it arrives.
class Capture final : public BodyFilter {
 public:
  enum class State {
    unanswered,
    collecting,
    whole,
    passing,    // The reply cannot be stored, and goes on to the client.
    abandoned,  // The reply cannot be stored, and nobody wants the rest of it.
  };

  Capture(Exchange& exchange, const Policy& policy, const Query& query, const Found& found);
  ~Capture() override;

  Task<bool> write(Piece piece) override;
  // For a reply that the content left in Exchange::response.
  void take_whole();

  State state() const { return state_; }
  // Absent if the reply may not be stored.
  const std::optional<Terms>& terms() const { return terms_; }
  std::shared_ptr<const Entry> make_entry();
  // Whether the client has been sent the start of the reply.
  bool is_forwarding() const { return is_forwarding_; }
  // Sends the client all that it has not had. With `last`, that ends the reply.
  Task<bool> forward_rest(bool last);
  // Puts Exchange::response back as earlier phases left it.
  void forget_reply() { exchange_.response = {.headers = earlier_}; }

 private:
  void judge_head();
  void on_timer();
  void start_forwarding();
  Task<> forward_collected();
  Task<bool> pass_on(Piece piece);
  void give_up_for_memory();
  void give_up();
  void restore_request();

  Exchange& exchange_;
  const Policy& policy_;
  const Query& query_;
  const Found& found_;
  std::string_view method_;
  Headers asked_;
  Headers earlier_;
  bool ignored_client_abort_;
  MemoryBudget::Share share_;

  State state_ = State::unanswered;
  std::optional<Terms> terms_;
  bool is_revalidation_ = false;
  Response reply_;
  std::string body_;

  Instant collect_until_;
  bool is_forwarding_ = false;
  bool client_has_gone_ = false;
  std::size_t forwarded_bytes_ = 0;
  Timer timer_;
  Task<> forwarder_;
};

}  // namespace sluice::features::cache
