#include "features/cache/fill.hpp"

#include <algorithm>

#include "sluice/pipeline/reply_tap.hpp"

namespace sluice::features::cache {
namespace {

// A body that takes longer is more likely a feed than a page.
constexpr Duration longest_hold{5000};

// Asks for the whole reply in the client's place, and holds it back for as long as it might be stored.
class Capture final : public ReplyTap {
 public:
  enum class State { unanswered, holding, whole, passing, abandoned };

  Capture(Exchange& exchange, const Policy& policy, const Query& query, const Found& found, bool client_waits)
      : ReplyTap(exchange),
        policy_(policy),
        query_(query),
        found_(found),
        client_waits_(client_waits),
        method_(exchange.request.method),
        asked_(exchange.request.headers),
        earlier_(exchange.response.headers),
        was_seen_through_(std::exchange(exchange.is_seen_through, true)),
        share_(found.lock->shelf().memory()) {
    Request& request = exchange.request;
    request.method = "GET";
    // The last reply could not be stored, so the client is likely to be passed this one, and may prefer a 304.
    if (found.advice == Found::Advice::attempt && !found.copy.entry) return;
    request.headers.remove("If-None-Match");
    request.headers.remove("If-Modified-Since");
    if (!found.copy.entry) return;
    for (const Field& field : found.copy.entry->conditions())
      request.headers.add(field.name, exchange.arena.keep(field.value));
  }
  ~Capture() override { restore_request(); }

  Task<bool> write(std::string_view piece, bool last) override {
    if (state == State::unanswered) judge_head();
    if (state == State::holding &&
        (body_.size() + piece.size() > Entry::largest_body || (!last && Clock::now() > held_until_)))
      refuse();
    if (state == State::holding && !share_.try_to_hold(body_.size() + piece.size())) step_aside();
    if (state == State::holding) {
      body_ += piece;
      if (last) state = State::whole;
      if (exchange().response.may_be_cut_short) terms.reset();
      co_return true;
    }
    if (state != State::passing) co_return false;
    if (!body_.empty()) piece = body_ += piece;
    const bool is_head = exchange().request.is_head();
    const bool delivered = co_await pass_on(piece, last || is_head);
    std::string{}.swap(body_);
    share_.resize(0);
    if (is_head && delivered) state = State::abandoned;
    co_return delivered && !is_head;
  }

  // For a reply that was not streamed.
  void take_whole() {
    judge_head();
    if (state != State::holding) return;
    body_ = exchange().response.body;
    state = State::whole;
  }

  std::shared_ptr<const Entry> make_entry() {
    if (!is_renewal_) reply_.body = body_;
    // Where Set-Cookie is ignored, it still belongs to this client alone.
    for (const Field& field : reply_.headers) {
      if (equals_ignoring_case(field.name, "Set-Cookie")) earlier_.add(field.name, exchange().arena.keep(field.value));
    }
    reply_.headers.remove("Set-Cookie");
    return found_.lock->shelf().count(Entry::of(reply_));
  }
  void forget_reply() { exchange().response = {.headers = earlier_}; }

  State state = State::unanswered;
  std::optional<Terms> terms;

 private:
  void judge_head() {
    const Response& response = exchange().response;
    reply_ = response;
    // Earlier phases' fields belong to this request alone.
    reply_.headers.remove_if([this](const Field& field) {
      return std::ranges::any_of(earlier_, [&field](const Field& own) {
        return own.name.data() == field.name.data() && own.value.data() == field.value.data();
      });
    });
    is_renewal_ = response.status == 304 && found_.copy.entry && found_.copy.entry->conditions().size() > 0;
    if (is_renewal_) reply_ = found_.copy.entry->renewed_by(reply_.headers);
    terms = policy_.terms_for(reply_.status, reply_.headers, earlier_, exchange());
    held_until_ = Clock::now() + longest_hold;
    if (terms && terms->sharing < query_.needs) terms.reset();
    const bool is_forbidden = policy_.forbids_storing(exchange());
    if (is_forbidden) {
      found_.lock->fail();
      terms.reset();
    }
    state = State::holding;
    if (is_renewal_) return;
    const std::size_t size = response.content_length.value_or(0);
    if (!terms || size > Entry::largest_body) return refuse();
    if (!share_.try_to_hold(size)) return step_aside();
    body_.reserve(size);
  }

  // Nothing is wrong with the reply, but there is no memory to hold it in.
  void step_aside() {
    found_.lock->fail();
    refuse();
  }

  void refuse() {
    const int status = exchange().response.status;
    if (status >= 500 || status == 429 || status == 408) {
      found_.lock->fail();
    } else {
      found_.lock->refuse();
    }
    state = client_waits_ ? State::passing : State::abandoned;
    restore_request();
    // A reply that never ends is read only for as long as the client is there.
    if (client_waits_) exchange().cancel_if_client_leaves();
  }

  void restore_request() {
    exchange().request.method = method_;
    exchange().request.headers = asked_;
    exchange().is_seen_through = was_seen_through_;
  }

  const Policy& policy_;
  const Query& query_;
  const Found& found_;
  bool client_waits_;
  std::string_view method_;
  Headers asked_;
  Headers earlier_;
  bool was_seen_through_;
  MemoryBudget::Share share_;
  bool is_renewal_ = false;
  Instant held_until_;
  Response reply_;
  std::string body_;
};

}  // namespace

Task<Filled> fill(Exchange& exchange, const Handler& content, const Policy& policy, const Query& query,
                  const Found& found, const Approval& approves) {
  using enum Capture::State;
  const bool client_waits = !exchange.head_sent();
  std::optional<Capture> capture{std::in_place, exchange, policy, query, found, client_waits};
  Filled filled;
  filled.verdict = co_await content.run(exchange);
  if (capture->state == unanswered && filled.verdict == Verdict::respond) capture->take_whole();
  const Capture::State state = capture->state;
  const std::optional<Terms> terms = capture->terms;
  if (state == whole) filled.copy = {capture->make_entry(), Clock::now()};
  if (state == whole || state == holding) capture->forget_reply();
  capture.reset();

  if (state == whole && terms && (!approves || approves(filled.copy))) {
    co_await found.lock->store(filled.copy, *terms, policy.variant_of(terms->vary, exchange));
  } else if (state == whole || state == unanswered) {
    found.lock->refuse();
  } else if (state == holding) {
    // It broke off, and the client has yet to see any of it.
    found.lock->fail();
    filled.verdict = exchange.fail(exchange.error.value_or(errors::internal));
  } else if (state == abandoned) {
    exchange.error.reset();
    filled.verdict = Verdict::respond;
  }
  co_return filled;
}

}  // namespace sluice::features::cache
