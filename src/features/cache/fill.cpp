#include "features/cache/fill.hpp"

#include <optional>

#include "features/cache/capture_filter.hpp"
#include "features/cache/fill_lock.hpp"
#include "features/cache/serving.hpp"

namespace sluice::features::cache {
namespace {

// One request's fill of a key. The content handler has run by the time that any method is called.
struct Fill {
  // A Lua header filter may mark the reply private, so call this after the head has passed through the filters.
  Task<> store_unless_private(CachedReply& cached, const std::optional<Cacheability>& cacheability) const {
    // An earlier filter is still holding the head, so nobody knows yet whether the script will mark it private.
    if (settings.has_header_script() && exchange.reply.head_sent() && !exchange.reply.head_is_filtered()) co_return;
    if (!cacheability || (settings.has_header_script() && is_private(exchange.response.headers)))
      co_return result.lock->release_as_uncacheable();
    const Task<> storing =
        result.lock->store_entry(cached, *cacheability, settings.variant_of(cacheability->vary, exchange));
    co_await storing;
  }

  // Takes back the reply, of which the client has seen nothing.
  void withdraw_reply() {
    capture->reset_response();
    capture.reset();
  }

  Task<Verdict> store_and_answer() {
    const std::optional<Cacheability> cacheability = capture->cacheability();
    CachedReply cached = capture->make_reply();
    if (capture->is_forwarding()) {
      co_await store_unless_private(cached, cacheability);
      const bool is_delivered = co_await capture->forward_rest(true);
      co_return is_delivered || exchange.reply.has_ended_early() ? Verdict::respond : Verdict::drop;
    }

    const Status status = capture->is_revalidation() ? Status::revalidated : exchange.state<RequestState>().status;
    withdraw_reply();
    const Response& reply = cached.entry->reply();
    const bool gives_way_to_error_page = reply.is_default_page && exchange.has_error_page(reply.status);
    Task<Verdict> sending;
    if (settings.has_header_script() && !gives_way_to_error_page) {
      prepare_response(cached, status, Clock::now(), exchange);
      sending = send_response(cached.body_file, exchange);
    }
    co_await store_unless_private(cached, cacheability);
    if (exchange.is_background && !sending) co_return Verdict::respond;
    if (sending) co_return co_await sending;
    co_return co_await serve_cached(cached, status, Clock::now(), exchange);
  }

  Step answer_with_expired_entry() {
    withdraw_reply();
    exchange.error.reset();
    exchange.backend.made_reply = false;
    return serve_cached(result.cached, Status::stale, Clock::now(), exchange);
  }

  Task<Verdict> after_breaking_off(Verdict verdict) {
    result.lock->back_off(Duration{0});
    if (capture->is_forwarding()) {
      co_await capture->forward_rest(false);
      co_return exchange.reply.has_ended_early() ? Verdict::respond : verdict;
    }
    if (capture->expired_entry_may_stand_in()) co_return co_await answer_with_expired_entry();
    withdraw_reply();
    co_return exchange.fail(exchange.error.value_or(errors::internal));
  }

  Exchange& exchange;
  const Settings& settings;
  const LookupResult& result;
  std::optional<CaptureFilter> capture;
};

}  // namespace

Task<Verdict> fill(Exchange& exchange, const Handler& content, const Settings& settings, const LookupRequest& lookup,
                   const LookupResult& result) {
  using enum CaptureFilter::State;
  exchange.state<RequestState>().status = lookup.replaces       ? Status::bypass
                                          : result.cached.entry ? Status::expired
                                                                : Status::miss;
  Fill fill{exchange, settings, result};
  CaptureFilter& capture = fill.capture.emplace(exchange, settings, lookup, result);
  const Verdict verdict = co_await content.run(exchange);
  capture.finish(verdict);

  if (capture.state() == complete) co_return co_await fill.store_and_answer();
  if (capture.state() == superseded) co_return co_await fill.answer_with_expired_entry();
  if (capture.state() == collecting) co_return co_await fill.after_breaking_off(verdict);
  if (capture.state() == abandoned) {
    exchange.error.reset();
    co_return Verdict::respond;
  }
  if (capture.state() == awaiting_head) result.lock->release_as_uncacheable();
  if (capture.is_forwarding()) co_await capture.forward_rest(false);
  co_return verdict;
}

}  // namespace sluice::features::cache
