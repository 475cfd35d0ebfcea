#include "features/cache/fill.hpp"

#include "features/cache/capture_filter.hpp"

namespace sluice::features::cache {
namespace {

// A Lua header filter may mark the reply private, so call this after the head has passed through the filters.
Task<> store_unless_private(CachedReply& cached, const std::optional<Cacheability>& cacheability, Exchange& exchange,
                            const Settings& settings, FillLock& lock) {
  // An earlier filter is still holding the head, so nobody knows yet whether the script will mark it private.
  if (settings.has_header_script() && exchange.reply.head_sent() && !exchange.reply.head_is_filtered()) co_return;
  if (!cacheability || (settings.has_header_script() && is_private(exchange.response.headers)))
    co_return lock.release_as_uncacheable();
  const Task<> storing = lock.store_entry(cached, *cacheability, settings.variant_of(cacheability->vary, exchange));
  co_await storing;
}

}  // namespace

Task<Verdict> fill(Exchange& exchange, const Handler& content, const Settings& settings, const LookupRequest& lookup,
                   const LookupResult& result, ServeCached serve) {
  using enum CaptureFilter::State;
  FillLock& lock = *result.lock;
  std::optional<CaptureFilter> capture{std::in_place, exchange, settings, lookup, result};
  const Verdict verdict = co_await content.run(exchange);
  capture->finish(verdict);

  if (capture->state() == complete) {
    const std::optional<Cacheability> cacheability = capture->cacheability();
    CachedReply cached{capture->make_entry(), Clock::now()};
    if (capture->is_forwarding()) {
      co_await store_unless_private(cached, cacheability, exchange, settings, lock);
      const bool is_delivered = co_await capture->forward_rest(true);
      co_return is_delivered ? Verdict::respond : Verdict::drop;
    }
    capture->reset_response();
    capture.reset();
    const Response& reply = cached.entry->reply();
    const bool gives_way_to_error_page = reply.is_default_page && exchange.has_error_page(reply.status);
    Task<bool> sending;
    if (settings.has_header_script() && !gives_way_to_error_page) {
      serve(cached);
      sending = exchange.reply.write(exchange.response.body, true);
    }
    co_await store_unless_private(cached, cacheability, exchange, settings, lock);
    if (!sending) co_return serve(cached);
    co_await sending;
    co_return Verdict::respond;
  }

  if (capture->state() == awaiting_head) lock.release_as_uncacheable();
  if (capture->state() == abandoned) {
    exchange.error.reset();
    co_return Verdict::respond;
  }
  const bool broke_off = capture->state() == collecting;
  if (broke_off) lock.back_off(Duration{0});
  if (capture->is_forwarding()) {
    co_await capture->forward_rest(false);
  } else if (broke_off) {
    // The client has seen none of the reply, so it can be sent an error instead.
    capture->reset_response();
    capture.reset();
    co_return exchange.fail(exchange.error.value_or(errors::internal));
  }
  co_return verdict;
}

}  // namespace sluice::features::cache
