#include "features/cache/capture_filter.hpp"

#include <algorithm>

#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration longest_hold{50};
// A body that takes longer than this is more likely a feed than a page.
constexpr Duration longest_collection{5000};

}  // namespace

CaptureFilter::CaptureFilter(Exchange& exchange, const Settings& settings, const LookupRequest& lookup,
                             const LookupResult& result)
    : exchange_(exchange),
      settings_(settings),
      lookup_(lookup),
      result_(result),
      method_(exchange.request.method),
      client_headers_(exchange.request.headers),
      earlier_headers_(exchange.response.headers),
      ignored_client_abort_(std::exchange(exchange.ignore_client_abort, true)),
      reservation_(result.lock->store().memory()),
      timer_(exchange.worker->loop(), [this] { on_timer(); }) {
  exchange.reply.add_filter(FilterStage::capture, *this);
  Request& request = exchange.request;
  request.method = "GET";
  // The last reply could not be stored, so this reply will probably go straight to the client. The client's conditional
  // headers therefore stay, and the origin may answer 304.
  if (result.action == LookupResult::Action::fill_after_pass && !result.cached.entry) return;
  request.headers.remove("If-None-Match");
  request.headers.remove("If-Modified-Since");
  if (!result.cached.entry) return;
  for (const Field& field : result.cached.entry->validators())
    request.headers.add(field.name, exchange.arena.keep(field.value));
}

CaptureFilter::~CaptureFilter() {
  restore_request();
  exchange_.reply.remove_first_filter();
}

Task<bool> CaptureFilter::write(Piece piece) {
  if (state_ == State::awaiting_head) check_cacheability();
  const std::size_t size = body_.size() + piece.data.size();
  // An entry holds no trailers.
  const bool fits = size <= Entry::largest_body && exchange_.response.trailers.size() == 0;
  if (state_ == State::collecting && !fits && !is_revalidation_) stop_collecting();
  if (state_ == State::collecting && !reservation_.try_grow_to(size)) stop_collecting_for_memory();
  if (state_ == State::passing) co_return co_await pass_on(piece);
  if (state_ != State::collecting) co_return false;
  body_ += piece.data;
  if (exchange_.response.may_be_cut_short) cacheability_.reset();
  if (piece.last) {
    state_ = State::complete;
    timer_.cancel();
    // A Lua script may go on working after ngx.eof().
    if (client_wants_body() && !is_revalidation_) timer_.set(longest_hold);
  } else if (is_forwarding_) {
    start_forwarding();
  }
  co_return true;
}

Task<bool> CaptureFilter::write_file(FileRange range, bool last) {
  if (state_ == State::awaiting_head) check_cacheability();
  const bool only_passes = state_ == State::passing && body_.empty() && !is_forwarding_;
  return only_passes ? next().write_file(std::move(range), last) : BodyFilter::write_file(std::move(range), last);
}

void CaptureFilter::finish(Verdict verdict) {
  const bool is_unsent = state_ == State::awaiting_head && verdict == Verdict::respond;
  if (is_unsent) check_cacheability();
  timer_.cancel();
  if (!is_unsent || state_ != State::collecting) return;
  body_ = exchange_.response.body;
  state_ = State::complete;
}

std::shared_ptr<const Entry> CaptureFilter::make_entry() {
  if (!is_revalidation_) reply_.body = body_;
  // Even if `proxy_ignore_headers` names Set-Cookie, the cookie goes only to this client and is never stored.
  for (const Field& field : reply_.headers) {
    if (equals_ignoring_case(field.name, "Set-Cookie"))
      earlier_headers_.add(field.name, exchange_.arena.keep(field.value));
  }
  reply_.headers.remove("Set-Cookie");
  return result_.lock->store().charge_to_budget(Entry::of(reply_));
}

void CaptureFilter::check_cacheability() {
  const Response& response = exchange_.response;
  reply_ = response;
  // Headers that earlier phases added belong to this request alone, and are not stored.
  reply_.headers.remove_if([this](const Field& field) {
    return std::ranges::any_of(earlier_headers_, [&field](const Field& own) {
      return own.name.data() == field.name.data() && own.value.data() == field.value.data();
    });
  });
  is_revalidation_ = response.status == 304 && result_.cached.entry && result_.cached.entry->validators().size() > 0;
  if (is_revalidation_) reply_ = result_.cached.entry->revalidated_by(reply_.headers);
  cacheability_ = settings_.cacheability_of(reply_.status, reply_.headers, earlier_headers_, exchange_);
  if (cacheability_ && cacheability_->sharing < lookup_.required_sharing) cacheability_.reset();
  if (response.may_be_cut_short) cacheability_.reset();
  if (settings_.forbids_storing(exchange_)) {
    result_.lock->release_after_failure();
    cacheability_.reset();
  }
  state_ = State::collecting;
  if (is_revalidation_) return;
  const std::size_t size = response.content_length.value_or(0);
  if (!cacheability_ || size > Entry::largest_body) return stop_collecting();
  if (!reservation_.try_grow_to(size)) return stop_collecting_for_memory();
  body_.reserve(size);
  collect_until_ = Clock::now() + longest_collection;
  timer_.set(client_wants_body() ? longest_hold : longest_collection);
}

bool CaptureFilter::client_wants_body() const {
  return method_ != "HEAD" && !exchange_.parent && !exchange_.is_background;
}

void CaptureFilter::on_timer() {
  if (state_ == State::complete) {
    is_forwarding_ = true;
    early_end_ = forward_remainder(true);
    return;
  }
  if (Clock::now() < collect_until_) {
    timer_.set(collect_until_);
  } else {
    // An origin that stalls has failed, so the stale entry stays.
    if (result_.cached.entry) result_.lock->back_off(Duration{0});
    stop_collecting();
  }
  if (state_ != State::abandoned) start_forwarding();
}

void CaptureFilter::start_forwarding() {
  is_forwarding_ = true;
  if (!forwarder_.running()) forwarder_ = forward_collected();
}

// This task runs alongside the content handler, so a slow client does not delay requests that wait for the entry. It
// leaves the last piece to forward_rest(), so that the entry is stored before the client can ask again.
Task<> CaptureFilter::forward_collected() {
  while (!client_has_gone_) {
    const std::string piece = body_.substr(std::exchange(forwarded_bytes_, body_.size()));
    // It stays set if a later filter throws, so the client is sent nothing after the gap.
    client_has_gone_ = true;
    const bool is_delivered = co_await next().write({.data = piece});
    client_has_gone_ = !is_delivered;
    if (forwarded_bytes_ == body_.size() || state_ == State::complete) break;
  }
}

Task<bool> CaptureFilter::forward_rest(bool last) {
  return early_end_ ? std::move(early_end_) : forward_remainder(last);
}

Task<bool> CaptureFilter::forward_remainder(bool last) {
  if (forwarder_) co_await forwarder_;
  if (client_has_gone_) co_return false;
  if (!last && forwarded_bytes_ == body_.size()) co_return true;
  const std::string_view rest = std::string_view{body_}.substr(std::exchange(forwarded_bytes_, body_.size()));
  co_return co_await next().write({.data = rest, .last = last});
}

Task<bool> CaptureFilter::pass_on(Piece piece) {
  bool is_delivered = co_await forward_rest(false);
  std::string{}.swap(body_);
  forwarded_bytes_ = 0;
  reservation_.resize(0);
  const bool is_head = exchange_.request.is_head();
  piece.last |= is_head;
  if (is_delivered) is_delivered = co_await next().write(piece);
  if (is_head && is_delivered) state_ = State::abandoned;
  co_return is_delivered && !is_head;
}

// The reply itself is cacheable, so the lock is released in a way that lets the next reply be stored.
void CaptureFilter::stop_collecting_for_memory() {
  result_.lock->release_after_failure();
  stop_collecting();
}

void CaptureFilter::stop_collecting() {
  timer_.cancel();
  if (reply_.status >= 500 || reply_.status == 429 || reply_.status == 408) {
    for (const Field& field : reply_.hidden_fields) reply_.headers.add(field.name, field.value);
    result_.lock->back_off(retry_after(reply_.headers));
  } else {
    result_.lock->release_as_uncacheable();
  }
  state_ = exchange_.is_background ? State::abandoned : State::passing;
  restore_request();
  // A reply that never ends is read only for as long as the client is there.
  if (exchange_.has_asked_to_cancel()) exchange_.cancel_if_client_leaves();
}

void CaptureFilter::restore_request() {
  exchange_.request.method = method_;
  exchange_.request.headers = client_headers_;
  exchange_.ignore_client_abort = ignored_client_abort_;
}

}  // namespace sluice::features::cache
