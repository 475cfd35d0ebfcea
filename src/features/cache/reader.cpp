#include "features/cache/reader.hpp"

#include "features/cache/fill.hpp"
#include "features/cache/keys.hpp"
#include "sluice/not_modified.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration longest_wait{30'000};
constexpr int most_changes_of_mind = 8;

bool describes_body(std::string_view name) {
  return starts_with_ignoring_case(name, "Content-") && !equals_ignoring_case(name, "Content-Location");
}

Verdict answer(const Copy& copy, Status status, Instant now, Exchange& exchange) {
  exchange.state<Consulted>() = {status, copy.entry};
  const Response& stored = copy.entry->reply();
  const bool is_unchanged =
      stored.status / 100 == 2 && is_not_modified(exchange.request.headers, stored.headers, ModifiedSince::before);
  Response& response = exchange.response;
  response.status = is_unchanged ? 304 : stored.status;
  response.reason = {};
  response.is_stock = stored.is_stock;
  response.body = is_unchanged ? "" : stored.body;
  response.content_length = status_allows_body(response.status) ? std::optional{stored.body.size()} : std::nullopt;
  if (response.headers.size() > 0) response.headers.remove("Content-Type");
  for (const Field& field : stored.headers) {
    if (!is_unchanged || !describes_body(field.name)) response.headers.add(field.name, field.value);
  }
  const std::int64_t age = std::max<std::int64_t>(std::chrono::floor<std::chrono::seconds>(now - copy.born).count(), 0);
  if (status != Status::miss || age > 0) response.headers.add("Age", exchange.arena.keep_integer(age));
  if (status != Status::miss) exchange.answered_by = "cache";
  return Verdict::respond;
}

class Reader final : public Handler {
 public:
  Reader(Policy policy, PerWorker<Shelf> shelf, RouteBuilder::HandlerPtr content)
      : policy_(std::move(policy)), shelf_(shelf), content_(std::move(content)) {}

  Step run(Exchange& exchange) const override {
    const Request& request = exchange.request;
    if (!request.is_get_or_head() || needs_origin(request)) return go_past(Status::bypass, exchange);
    const std::string_view key = policy_.key.render(exchange);
    Shelf& shelf = exchange.local(shelf_);
    if (key.empty() || key.size() > longest_key || shelf.purger().owes(key)) return go_past(Status::bypass, exchange);
    const bool is_authorised = must_keep_apart(exchange);
    const Instant now = Clock::now();
    const Copy* copy = shelf.nearby(key, request.headers, now);
    if (copy && (copy->is_shareable || !is_authorised) && now < copy->fetched + policy_.lifetimes.local_ttl) {
      return answer(*copy, Status::hit, now, exchange);
    }
    return ask_redis({.key = std::string{key},
                      .is_authorised = is_authorised,
                      .keeps_nearby = policy_.lifetimes.local_ttl > Duration{0}},
                     shelf, exchange);
  }

 private:
  bool must_keep_apart(Exchange& exchange) const {
    if (policy_.trusts_key ||
        !(exchange.outermost().is_authenticated || exchange.request.headers.find("Authorization")))
      return false;
    return std::ranges::none_of(policy_.key.parts(), [&exchange](const Template::Part& part) {
      return part.variable && part.variable->names_user && !part.variable->read(exchange).value_or("").empty();
    });
  }

  Step go_past(Status status, Exchange& exchange) const {
    exchange.state<Consulted>().status = status;
    return content_->run(exchange);
  }

  Task<Verdict> ask_redis(Query query, Shelf& shelf, Exchange& exchange) const {
    using enum Found::Advice;
    const Instant deadline = Clock::now() + longest_wait;
    Found found{wait};
    for (int changes = 0; changes < most_changes_of_mind && Clock::now() < deadline;) {
      Pending<Found> pending;
      shelf.look(query, pending);
      found = co_await pending;
      if (found.advice == wait) {
        Pending<bool> woken;
        shelf.wait(woken);
        co_await woken;
        continue;
      }
      if (found.advice != varies && found.advice != damaged) break;
      if (found.advice == damaged) co_await shelf.purger().purge(query.key);
      query.vary = found.vary;
      query.variant = variant_of(exchange.request.headers, query.vary);
      ++changes;
    }
    const Instant now = Clock::now();
    if (found.advice == serve)
      co_return answer(found.copy, found.copy.fetched < found.copy.fresh_until ? Status::hit : Status::stale, now,
                       exchange);
    Verdict verdict = Verdict::next;
    if (found.lock) {
      verdict = co_await refresh(query, found, exchange);
    } else {
      verdict = co_await go_past(found.advice == unavailable ? Status::bypass : Status::miss, exchange);
    }
    co_return verdict;
  }

  Task<Verdict> refresh(const Query& query, const Found& found, Exchange& exchange) const {
    // An error page could not replace a reply that has gone out already.
    if (!found.copy.entry || Clock::now() >= found.copy.stale_until || found.copy.entry->reply().is_stock) {
      exchange.state<Consulted>().status = Status::miss;
      const Filled filled = co_await fill(exchange, *content_, policy_.lifetimes, query, found);
      co_return filled.copy.entry ? answer(filled.copy, Status::miss, Clock::now(), exchange) : filled.verdict;
    }
    answer(found.copy, Status::stale, Clock::now(), exchange);
    // It goes out now, and this request stays to refresh it, so the client's next must come on another connection.
    exchange.request.keep_alive = false;
    co_await exchange.stream(exchange.response.body, true);
    Response sent = std::exchange(exchange.response, {});
    co_await fill(exchange, *content_, policy_.lifetimes, query, found);
    exchange.response = std::move(sent);
    exchange.error.reset();
    exchange.answered_by = "cache";
    co_return Verdict::respond;
  }

  Policy policy_;
  PerWorker<Shelf> shelf_;
  RouteBuilder::HandlerPtr content_;
};

}  // namespace

RouteBuilder::HandlerPtr make_reader(Policy policy, PerWorker<Shelf> shelf, RouteBuilder::HandlerPtr content) {
  return std::make_shared<Reader>(std::move(policy), shelf, std::move(content));
}

}  // namespace sluice::features::cache
