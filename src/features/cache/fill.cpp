#include "features/cache/fill.hpp"

#include "features/cache/capture.hpp"

namespace sluice::features::cache {
namespace {

// A header filter script may yet mark the reply private, so the head has been through it by now.
Task<> store_unless_private(Copy& copy, const std::optional<Terms>& terms, Exchange& exchange, const Policy& policy,
                            Lock& lock) {
  if (!terms || (policy.has_header_script() && is_private(exchange.response.headers))) co_return lock.refuse();
  const Task<> storing = lock.store(copy, *terms, policy.variant_of(terms->vary, exchange));
  co_await storing;
}

}  // namespace

Task<Verdict> fill(Exchange& exchange, const Handler& content, const Policy& policy, const Query& query,
                   const Found& found, Answer answer) {
  using enum Capture::State;
  Lock& lock = *found.lock;
  std::optional<Capture> capture{std::in_place, exchange, policy, query, found};
  const Verdict verdict = co_await content.run(exchange);
  if (capture->state() == unanswered && verdict == Verdict::respond) capture->take_whole();

  if (capture->state() == whole) {
    const std::optional<Terms> terms = capture->terms();
    Copy copy{capture->make_entry(), Clock::now()};
    if (capture->is_forwarding()) {
      co_await store_unless_private(copy, terms, exchange, policy, lock);
      const bool is_delivered = co_await capture->forward_rest(true);
      co_return is_delivered ? Verdict::respond : Verdict::drop;
    }
    capture->forget_reply();
    capture.reset();
    // A default page is not written here, because an error page may still replace it.
    Task<bool> sending;
    if (policy.has_header_script() && !copy.entry->reply().is_default_page) {
      answer(copy);
      sending = exchange.reply.write(exchange.response.body, true);
    }
    co_await store_unless_private(copy, terms, exchange, policy, lock);
    if (!sending) co_return answer(copy);
    co_await sending;
    co_return Verdict::respond;
  }

  if (capture->state() == unanswered) lock.refuse();
  if (capture->state() == abandoned) {
    exchange.error.reset();
    co_return Verdict::respond;
  }
  const bool broke_off = capture->state() == collecting;
  if (broke_off) lock.back_off(Duration{0});
  if (capture->is_forwarding()) {
    co_await capture->forward_rest(false);
  } else if (broke_off) {
    // The client has yet to see any of the reply, so it can be given an error instead.
    capture->forget_reply();
    capture.reset();
    co_return exchange.fail(exchange.error.value_or(errors::internal));
  }
  co_return verdict;
}

}  // namespace sluice::features::cache
