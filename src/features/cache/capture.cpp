#include "features/cache/capture.hpp"

#include <algorithm>

#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration longest_hold{50};
// A body that takes longer than this is more likely a feed than a page.
constexpr Duration longest_collection{5000};

}  // namespace

Capture::Capture(Exchange& exchange, const Policy& policy, const Query& query, const Found& found)
    : exchange_(exchange),
      policy_(policy),
      query_(query),
      found_(found),
      method_(exchange.request.method),
      asked_(exchange.request.headers),
      earlier_(exchange.response.headers),
      ignored_client_abort_(std::exchange(exchange.ignore_client_abort, true)),
      share_(found.lock->shelf().memory()),
      timer_(exchange.worker->loop(), [this] { on_timer(); }) {
  exchange.reply.add_filter(FilterStage::capture, *this);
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

Capture::~Capture() {
  restore_request();
  exchange_.reply.remove_first_filter();
}

Task<bool> Capture::write(Piece piece) {
  if (state_ == State::unanswered) judge_head();
  const std::size_t size = body_.size() + piece.data.size();
  if (state_ == State::collecting && size > Entry::largest_body) give_up();
  if (state_ == State::collecting && !share_.try_to_hold(size)) give_up_for_memory();
  if (state_ == State::passing) co_return co_await pass_on(piece);
  if (state_ != State::collecting) co_return false;
  body_ += piece.data;
  if (exchange_.response.may_be_cut_short) terms_.reset();
  if (piece.last) {
    state_ = State::whole;
    timer_.cancel();
  } else if (is_forwarding_) {
    start_forwarding();
  }
  co_return true;
}

void Capture::take_whole() {
  judge_head();
  timer_.cancel();
  if (state_ != State::collecting) return;
  body_ = exchange_.response.body;
  state_ = State::whole;
}

std::shared_ptr<const Entry> Capture::make_entry() {
  if (!is_revalidation_) reply_.body = body_;
  // Where Set-Cookie is ignored, it still belongs to this client alone.
  for (const Field& field : reply_.headers) {
    if (equals_ignoring_case(field.name, "Set-Cookie")) earlier_.add(field.name, exchange_.arena.keep(field.value));
  }
  reply_.headers.remove("Set-Cookie");
  return found_.lock->shelf().count(Entry::of(reply_));
}

void Capture::judge_head() {
  const Response& response = exchange_.response;
  reply_ = response;
  // Earlier phases' fields belong to this request alone.
  reply_.headers.remove_if([this](const Field& field) {
    return std::ranges::any_of(earlier_, [&field](const Field& own) {
      return own.name.data() == field.name.data() && own.value.data() == field.value.data();
    });
  });
  is_revalidation_ = response.status == 304 && found_.copy.entry && found_.copy.entry->conditions().size() > 0;
  if (is_revalidation_) reply_ = found_.copy.entry->renewed_by(reply_.headers);
  terms_ = policy_.terms_for(reply_.status, reply_.headers, earlier_, exchange_);
  if (terms_ && terms_->sharing < query_.needs) terms_.reset();
  if (policy_.forbids_storing(exchange_)) {
    found_.lock->fail();
    terms_.reset();
  }
  state_ = State::collecting;
  if (is_revalidation_) return;
  const std::size_t size = response.content_length.value_or(0);
  if (!terms_ || size > Entry::largest_body) return give_up();
  if (!share_.try_to_hold(size)) return give_up_for_memory();
  body_.reserve(size);
  collect_until_ = Clock::now() + longest_collection;
  const bool client_wants_body = method_ != "HEAD" && !exchange_.parent && !exchange_.is_background;
  timer_.set(client_wants_body ? longest_hold : longest_collection);
}

void Capture::on_timer() {
  if (Clock::now() < collect_until_) {
    timer_.set(collect_until_);
  } else {
    give_up();
  }
  if (state_ != State::abandoned) start_forwarding();
}

void Capture::start_forwarding() {
  is_forwarding_ = true;
  if (!forwarder_.running()) forwarder_ = forward_collected();
}

// This runs beside the content, so a slow client does not delay the requests that wait for the entry. It leaves the
// last piece to forward_rest(), so that the entry is stored before the client can ask again.
Task<> Capture::forward_collected() {
  while (!client_has_gone_) {
    const std::string piece = body_.substr(std::exchange(forwarded_bytes_, body_.size()));
    const bool is_delivered = co_await next().write({.data = piece});
    client_has_gone_ = !is_delivered;
    if (forwarded_bytes_ == body_.size() || state_ == State::whole) break;
  }
}

Task<bool> Capture::forward_rest(bool last) {
  if (forwarder_) co_await forwarder_;
  if (client_has_gone_) co_return false;
  if (!last && forwarded_bytes_ == body_.size()) co_return true;
  const std::string_view rest = std::string_view{body_}.substr(std::exchange(forwarded_bytes_, body_.size()));
  co_return co_await next().write({.data = rest, .last = last});
}

Task<bool> Capture::pass_on(Piece piece) {
  bool is_delivered = co_await forward_rest(false);
  std::string{}.swap(body_);
  forwarded_bytes_ = 0;
  share_.resize(0);
  const bool is_head = exchange_.request.is_head();
  piece.last |= is_head;
  if (is_delivered) is_delivered = co_await next().write(piece);
  if (is_head && is_delivered) state_ = State::abandoned;
  co_return is_delivered && !is_head;
}

// Nothing is wrong with the reply, so the next one may be stored.
void Capture::give_up_for_memory() {
  found_.lock->fail();
  give_up();
}

void Capture::give_up() {
  timer_.cancel();
  if (reply_.status >= 500 || reply_.status == 429 || reply_.status == 408) {
    found_.lock->back_off(retry_after(reply_.headers));
  } else {
    found_.lock->refuse();
  }
  state_ = exchange_.is_background ? State::abandoned : State::passing;
  restore_request();
  // A reply that never ends is read only for as long as the client is there.
  exchange_.cancel_if_client_leaves();
}

void Capture::restore_request() {
  exchange_.request.method = method_;
  exchange_.request.headers = asked_;
  exchange_.ignore_client_abort = ignored_client_abort_;
}

}  // namespace sluice::features::cache
