#include "features/cache/reader.hpp"

#include "features/cache/fill.hpp"
#include "features/cache/keys.hpp"
#include "sluice/http/not_modified.hpp"
#include "sluice/pipeline/subrequest.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration longest_wait{30'000};
constexpr int most_changes_of_mind = 8;

bool describes_body(std::string_view name) {
  return starts_with_ignoring_case(name, "Content-") && !equals_ignoring_case(name, "Content-Location");
}

Verdict answer(const Copy& copy, Status status, Instant now, Exchange& exchange) {
  Consulted& consulted = exchange.state<Consulted>();
  consulted.status = status;
  if (consulted.entry) consulted.earlier_entries.push_back(std::move(consulted.entry));
  consulted.entry = copy.entry;
  const Response& stored = copy.entry->reply();
  const bool is_unchanged =
      stored.status / 100 == 2 && is_not_modified(exchange.request.headers, stored.headers, ModifiedSince::before);
  Response& response = exchange.response;
  response.status = is_unchanged ? 304 : stored.status;
  response.reason = {};
  response.is_default_page = stored.is_default_page;
  response.body = is_unchanged ? "" : stored.body;
  response.cached_body = &copy.entry->body();
  response.content_length = status_allows_body(response.status) ? std::optional{stored.body.size()} : std::nullopt;
  if (response.headers.size() > 0) response.headers.remove("Content-Type");
  for (const Field& field : stored.headers) {
    if (!is_unchanged || !describes_body(field.name)) response.headers.add(field.name, field.value);
  }
  const std::int64_t age = std::max<std::int64_t>(std::chrono::floor<std::chrono::seconds>(now - copy.born).count(), 0);
  const bool was_stored = status == Status::hit || status == Status::stale;
  if (was_stored || age > 0) response.headers.add("Age", exchange.arena.keep_integer(age));
  if (was_stored) exchange.answered_by = "cache";
  return Verdict::respond;
}

class Reader final : public Handler {
 public:
  Reader(Policy policy, PerWorker<Shelf> shelf, RouteBuilder::HandlerPtr content)
      : policy_(std::move(policy)), shelf_(shelf), content_(std::move(content)) {}

  Step run(Exchange& exchange) const override {
    const Request& request = exchange.request;
    // A subrequest keeps the outer request's $request_uri, so a key that was not written for it says nothing of it.
    const bool is_unfit = exchange.backend.is_order || (exchange.parent && policy_.is_inherited());
    if (!request.is_get_or_head() || is_unfit || needs_origin(request)) return go_past(Status::bypass, exchange);
    const std::string_view key = policy_.key().render(exchange);
    const bool is_secret = policy_.key_is_secret() || needs_digest(key);
    const std::string_view name = is_secret ? exchange.arena.keep(digest_name(key)) : key;
    Shelf& shelf = exchange.local(shelf_);
    if (key.empty() || key.size() > longest_key || shelf.purger().owes(name)) return go_past(Status::bypass, exchange);

    const Audience audience = policy_.audience().of(exchange);
    const bool replaces = policy_.bypasses(exchange);
    const Instant now = Clock::now();
    const Duration local_ttl = policy_.lifetimes().local_ttl;
    const auto variant_for = [&](std::string_view vary) { return policy_.variant_of(vary, exchange); };
    const Copy* copy = replaces ? nullptr : shelf.nearby(name, audience.scope, variant_for, now);
    if (copy && copy->sharing >= audience.needs && now < copy->fetched + local_ttl) {
      return answer(*copy, Status::hit, now, exchange);
    }
    if (shelf.memory().is_spent()) return go_past(Status::bypass, exchange);
    return ask_redis({.name = std::string{name},
                      .public_start = is_secret ? policy_.public_start(exchange) : "",
                      .scope = std::string{audience.scope},
                      .needs = audience.needs,
                      .replaces = replaces,
                      .keeps_nearby = local_ttl > Duration{0}},
                     shelf, exchange);
  }

 private:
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
      if (found.advice == damaged) co_await shelf.purger().purge(query.name);
      query.vary = found.vary;
      query.variant = policy_.variant_of(query.vary, exchange);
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
      verdict =
          co_await go_past(found.advice == unavailable || query.replaces ? Status::bypass : Status::miss, exchange);
    }
    co_return verdict;
  }

  Task<Verdict> refresh(const Query& query, const Found& found, Exchange& exchange) const {
    if (found.copy.entry && Clock::now() < found.copy.stale_until) {
      spawn_background(exchange, [this, query, found](Exchange& background) {
        return refresh_in_background(query, found, background);
      });
      co_return answer(found.copy, Status::stale, Clock::now(), exchange);
    }
    co_return co_await fill_and_answer(query, found, query.replaces ? Status::bypass : Status::miss, exchange);
  }

  Task<> refresh_in_background(const Query& query, const Found& found, Exchange& background) const {
    co_await fill_and_answer(query, found, Status::stale, background);
  }

  Task<Verdict> fill_and_answer(const Query& query, const Found& found, Status status, Exchange& exchange) const {
    exchange.state<Consulted>().status = status;
    return fill(exchange, *content_, policy_, query, found,
                [status, &exchange](const Copy& copy) { return answer(copy, status, Clock::now(), exchange); });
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
