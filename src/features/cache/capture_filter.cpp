#include "features/cache/capture_filter.hpp"

#include <algorithm>

#include "sluice/http/date.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration longest_hold{50};
// A body that takes longer than this is more likely a feed than a page.
constexpr Duration longest_collection{5000};
// A folder holds downloads too. One of known length is collected for as long as it takes.
constexpr Duration longest_spooling{60'000};
constexpr std::size_t bytes_per_spool_write = 256 * 1024;

}  // namespace

CaptureFilter::CaptureFilter(Exchange& exchange, const Settings& settings, const LookupRequest& lookup,
                             const LookupResult& result)
    : exchange_(exchange),
      settings_(settings),
      lookup_(lookup),
      result_(result),
      spool_(result.lock->spool()),
      method_(exchange.request.method),
      client_headers_(exchange.request.headers),
      earlier_headers_(exchange.response.headers),
      ignored_client_abort_(std::exchange(exchange.ignore_client_abort, true)),
      reservation_(result.lock->store().memory()),
      timer_(exchange.worker->loop(), [this] { on_timer(); }) {
  exchange.reply.add_filter(FilterStage::capture, *this);
  Request& request = exchange.request;
  if (request.is_head() && settings.policy().converts_head) request.method = "GET";
  // The last reply could not be stored, so this reply will probably go straight to the client. The client's conditional
  // headers therefore stay, and the origin may answer 304.
  if (result.action == LookupResult::Action::fill_after_pass && !result.cached.entry) return;
  for (const char* name : {"If-None-Match", "If-Modified-Since", "Range", "If-Range"}) request.headers.remove(name);
  if (!result.cached.entry || !settings.policy().revalidates || !request.is_get_or_head()) return;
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
  const bool fits = spooled_bytes_ + size <= result_.lock->largest_body() && exchange_.response.trailers.size() == 0;
  if (state_ == State::collecting && !fits && !is_revalidation_) stop_collecting();
  if (state_ == State::collecting && !reservation_.try_grow_to(size)) stop_collecting_for_room();
  if (state_ == State::passing) co_return co_await pass_on(piece);
  if (state_ != State::collecting) co_return false;
  body_ += piece.data;
  if (exchange_.response.may_be_cut_short) cacheability_.reset();
  if (piece.last) {
    state_ = State::complete;
    timer_.cancel();
  }
  if (spool_ && (piece.last ? collected_bytes() > BodySpool::largest_inline_body : size >= bytes_per_spool_write)) {
    const bool is_spooled = co_await spool_body();
    if (!is_spooled) stop_collecting_for_room();
    if (state_ == State::abandoned) co_return false;
    const Piece no_more{.last = piece.last};
    if (state_ == State::passing) co_return co_await pass_on(no_more);
  }
  // A Lua script may go on working after ngx.eof().
  if (piece.last && has_waiting_client() && !is_revalidation_) timer_.set(longest_hold);
  if (!piece.last && is_forwarding_) start_forwarding();
  co_return true;
}

Task<bool> CaptureFilter::spool_body() {
  // A slow client is sent the spooled bytes, so they need not be kept a second time.
  if (!is_forwarding_) exchange_.reply.disable_buffering();
  const Task<bool> appending = spool_->append(body_);
  const bool is_spooled = co_await appending;
  if (!is_spooled) co_return false;
  spooled_bytes_ += body_.size();
  body_.clear();
  co_return true;
}

Task<bool> CaptureFilter::write_file(FileRange range, bool last) {
  if (state_ == State::awaiting_head) check_cacheability();
  const bool only_passes = state_ == State::passing && collected_bytes() == 0 && !is_forwarding_;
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

CachedReply CaptureFilter::make_reply() {
  if (!is_revalidation_) reply_.body = body_;
  const bool answers_head = method_ == "HEAD" && !settings_.policy().converts_head;
  if (!is_revalidation_ && !answers_head) reply_.content_length = collected_bytes();
  // Even if `proxy_ignore_headers` names Set-Cookie, the cookie goes only to this client and is never stored.
  for (const Field& field : reply_.headers) {
    if (equals_ignoring_case(field.name, "Set-Cookie"))
      earlier_headers_.add(field.name, exchange_.arena.keep(field.value));
  }
  std::vector<Field> hidden{reply_.hidden_fields.begin(), reply_.hidden_fields.end()};
  // A hit obeys the stored rate.
  std::erase_if(hidden, [this](const Field& field) {
    return equals_ignoring_case(field.name, "X-Accel-Limit-Rate") && settings_.ignores(field.name);
  });
  reply_.hidden_fields = hidden_fields_ = std::move(hidden);
  const StaleTerms terms = cacheability_ ? cacheability_->stale_terms : StaleTerms{};
  CachedReply cached{
      result_.lock->store().charge_to_budget(Entry::of(reply_, terms, !settings_.policy().is_nginx_style)),
      Clock::now()};
  if (is_revalidation_) cached.body_file = result_.cached.body_file;
  if (spooled_bytes_ > 0) cached.body_file = spool_->range();
  return cached;
}

bool CaptureFilter::expired_entry_may_stand_in() const {
  const CachedReply& expired = result_.cached;
  if (!expired.entry || exchange_.is_background) return false;
  const std::optional<Error>& error = exchange_.error;
  const bool got_no_answer = error && error->fault == Fault::upstream;
  const int status = got_no_answer ? error->status : exchange_.response.status;
  const StaleTerms& terms = expired.entry->stale_terms();
  const bool is_server_error = status == 500 || (status >= 502 && status <= 504);
  if (is_server_error && Clock::now() < expired.fresh_until + terms.if_error) return true;
  if (terms.is_forbidden) return false;
  const StaleCases& cases = settings_.policy().stale_cases;
  if (!got_no_answer) return std::ranges::count(cases.on_statuses, status) > 0;
  return exchange_.backend.sent_invalid_head ? cases.on_invalid_head
         : status == 504                     ? cases.on_timeout
                                             : cases.on_error;
}

void CaptureFilter::check_cacheability() {
  Response& response = exchange_.response;
  if (expired_entry_may_stand_in()) {
    result_.lock->back_off(Duration{0});
    state_ = State::superseded;
    return;
  }
  // An upstream has been sent the request by now, so the filters after this one may see what the client asked for.
  if (settings_.policy().is_nginx_style) {
    restore_request();
    exchange_.ignore_client_abort = true;
    response.allows_ranges = exchange_.request.is_get_or_head();
  }
  reply_ = response;
  // Headers that earlier phases added belong to this request alone, and are not stored.
  reply_.headers.remove_if([this](const Field& field) {
    return std::ranges::any_of(earlier_headers_, [&field](const Field& own) {
      return own.name.data() == field.name.data() && own.value.data() == field.value.data();
    });
  });
  is_revalidation_ = response.status == 304 && settings_.policy().revalidates && result_.cached.entry &&
                     result_.cached.entry->validators().size() > 0;
  if (is_revalidation_) reply_ = result_.cached.entry->revalidated_by(reply_, hidden_fields_);
  cacheability_ = settings_.cacheability_of(reply_, earlier_headers_, exchange_);
  // `proxy_cache_valid any` does not cover a refusal that the gateway made without asking the upstream.
  const bool is_own_refusal =
      exchange_.error && exchange_.error->fault != Fault::upstream && !exchange_.backend.was_reached;
  if (is_own_refusal && settings_.policy().is_nginx_style) cacheability_.reset();
  if (cacheability_ && cacheability_->sharing < lookup_.required_sharing) cacheability_.reset();
  if (response.may_be_cut_short) cacheability_.reset();
  if (settings_.forbids_storing(exchange_)) {
    result_.lock->release_after_failure();
    cacheability_.reset();
  }
  state_ = State::collecting;
  if (is_revalidation_) return;
  const std::uint64_t size = response.content_length.value_or(0);
  if (!cacheability_ || size > result_.lock->largest_body()) return stop_collecting();
  const std::size_t in_memory = spool_ ? std::min(size, bytes_per_spool_write) : size;
  if (!reservation_.try_grow_to(in_memory)) return stop_collecting_for_room();
  body_.reserve(in_memory);
  collect_until_ = Clock::now() + (!spool_ ? longest_collection : response.content_length ? forever : longest_spooling);
  timer_.set(has_waiting_client() ? Clock::now() + longest_hold : collect_until_);
}

// A content handler that is not an upstream still believes that it answers a GET, so a HEAD must wait for its end.
bool CaptureFilter::has_waiting_client() const {
  return (method_ != "HEAD" || exchange_.request.is_head()) && !exchange_.parent && !exchange_.is_background;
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
    // It stays set if a later filter throws, so the client is sent nothing after the gap.
    client_has_gone_ = true;
    const bool is_head = exchange_.request.is_head();
    const Task<bool> sending = is_head ? next().write({.last = true}) : forward_next(false);
    const bool is_delivered = co_await sending;
    if (is_head && is_delivered) exchange_.reply.note_early_end();
    client_has_gone_ = !is_delivered || is_head;
    if (forwarded_bytes_ == collected_bytes() || state_ == State::complete) break;
  }
}

// Sends the spooled bytes that the client has yet to get, or else those in memory.
Task<bool> CaptureFilter::forward_next(bool last) {
  if (forwarded_bytes_ < spooled_bytes_) {
    FileRange range = spool_->range();
    range.remove_prefix(std::exchange(forwarded_bytes_, spooled_bytes_));
    const Task<bool> sending = next().write_file(std::move(range), last && body_.empty());
    co_return co_await sending;
  }
  const std::string piece = body_.substr(std::exchange(forwarded_bytes_, collected_bytes()) - spooled_bytes_);
  co_return co_await next().write({.data = piece, .last = last});
}

Task<bool> CaptureFilter::forward_rest(bool last) {
  return early_end_ ? std::move(early_end_) : forward_remainder(last);
}

Task<bool> CaptureFilter::forward_remainder(bool last) {
  if (forwarder_) co_await forwarder_;
  if (client_has_gone_) co_return false;
  if (!last && forwarded_bytes_ == collected_bytes()) co_return true;
  bool is_delivered = co_await forward_next(last);
  if (is_delivered && forwarded_bytes_ < collected_bytes()) is_delivered = co_await forward_next(last);
  co_return is_delivered;
}

Task<bool> CaptureFilter::pass_on(Piece piece) {
  bool is_delivered = co_await forward_rest(false);
  std::string{}.swap(body_);
  forwarded_bytes_ = spooled_bytes_ = 0;
  reservation_.resize(0);
  const bool is_head = exchange_.request.is_head();
  piece.last |= is_head;
  if (is_delivered) is_delivered = co_await next().write(piece);
  if (is_head && is_delivered) state_ = State::abandoned;
  co_return is_delivered && !is_head;
}

// The reply itself is cacheable, so the lock is released in a way that lets the next reply be stored.
void CaptureFilter::stop_collecting_for_room() {
  result_.lock->release_after_failure();
  stop_collecting();
}

void CaptureFilter::stop_collecting() {
  timer_.cancel();
  if (reply_.status >= 500 || reply_.status == 429 || reply_.status == 408) {
    for (const Field& field : reply_.hidden_fields) reply_.headers.add(field.name, field.value);
    result_.lock->back_off(retry_after(reply_.headers));
  } else if (reply_.status == 206 || reply_.status == 304) {
    result_.lock->release_unchanged();
  } else {
    result_.lock->release_as_uncacheable();
  }
  state_ = exchange_.is_background ? State::abandoned : State::passing;
  restore_request();
  // A reply that never ends is read only for as long as the client is there.
  if (exchange_.has_asked_to_cancel()) exchange_.cancel_if_client_leaves();
}

void CaptureFilter::restore_request() {
  if (method_ == "HEAD") exchange_.request.method = method_;
  exchange_.request.headers = client_headers_;
  exchange_.ignore_client_abort = ignored_client_abort_;
}

}  // namespace sluice::features::cache
