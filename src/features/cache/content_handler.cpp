#include "features/cache/content_handler.hpp"

#include "features/cache/fill.hpp"
#include "features/cache/redis_keys.hpp"
#include "sluice/http/not_modified.hpp"
#include "sluice/pipeline/subrequest.hpp"

namespace sluice::features::cache {
namespace {

constexpr Duration longest_wait{30'000};
constexpr int most_lookup_retries = 8;

bool describes_body(std::string_view name) {
  return starts_with_ignoring_case(name, "Content-") && !equals_ignoring_case(name, "Content-Location");
}

Verdict serve_cached(const CachedReply& cached, Status status, Instant now, Exchange& exchange) {
  RequestState& state = exchange.state<RequestState>();
  state.status = status;
  if (state.entry) state.earlier_entries.push_back(std::move(state.entry));
  state.entry = cached.entry;
  const Response& stored = cached.entry->reply();
  const bool is_unchanged =
      stored.status / 100 == 2 && is_not_modified(exchange.request.headers, stored.headers, ModifiedSince::before);
  Response& response = exchange.response;
  response.status = is_unchanged ? 304 : stored.status;
  response.reason = {};
  response.is_default_page = stored.is_default_page;
  response.body = is_unchanged ? "" : stored.body;
  response.cached_body = &cached.entry->body();
  response.content_length = status_allows_body(response.status) ? std::optional{stored.body.size()} : std::nullopt;
  if (response.headers.size() > 0) response.headers.remove("Content-Type");
  for (const Field& field : stored.headers) {
    if (!is_unchanged || !describes_body(field.name)) response.headers.add(field.name, field.value);
  }
  const std::int64_t age =
      std::max<std::int64_t>(std::chrono::floor<std::chrono::seconds>(now - cached.generated_at).count(), 0);
  const bool was_stored = status == Status::hit || status == Status::stale;
  const bool gives_way_to_error_page = stored.is_default_page && exchange.has_error_page(stored.status);
  if ((was_stored || age > 0) && !gives_way_to_error_page)
    response.headers.add("Age", exchange.arena.keep_integer(age));
  if (was_stored) exchange.answered_by = "cache";
  return Verdict::respond;
}

class ContentHandler final : public Handler {
 public:
  ContentHandler(Settings settings, PerWorker<Store> store, RouteBuilder::HandlerPtr content)
      : settings_(std::move(settings)), store_(store), content_(std::move(content)) {}

  Step run(Exchange& exchange) const override {
    const Request& request = exchange.request;
    // A subrequest keeps its parent's $request_uri, so an inherited key would not identify the subrequest.
    const bool is_uncacheable = exchange.backend.is_order || (exchange.parent && settings_.is_inherited());
    if (!request.is_get_or_head() || is_uncacheable || needs_origin(request))
      return pass_to_content(Status::bypass, exchange);
    const std::string_view key = settings_.key().render(exchange);
    const bool is_secret = settings_.key_is_secret() || needs_digest(key);
    const std::string_view name = is_secret ? exchange.arena.keep(digest_name(key)) : key;
    Store& store = exchange.local(store_);
    if (key.empty() || key.size() > longest_key || store.purger().is_pending(name))
      return pass_to_content(Status::bypass, exchange);

    const RequestScope request_scope = settings_.scope_rules().of(exchange);
    const bool replaces = settings_.bypasses(exchange);
    const Instant now = Clock::now();
    const Duration local_ttl = settings_.lifetimes().local_ttl;
    const auto variant_for = [&](std::string_view vary) { return settings_.variant_of(vary, exchange); };
    const CachedReply* cached = replaces ? nullptr : store.find_local(name, request_scope.scope, variant_for, now);
    if (cached && cached->sharing >= request_scope.required_sharing && now < cached->fetched_at + local_ttl) {
      return serve_cached(*cached, Status::hit, now, exchange);
    }
    if (store.memory().is_exhausted()) return pass_to_content(Status::bypass, exchange);
    return look_up_in_redis({.name = std::string{name},
                             .public_prefix = is_secret ? settings_.public_prefix(exchange) : "",
                             .scope = std::string{request_scope.scope},
                             .required_sharing = request_scope.required_sharing,
                             .replaces = replaces,
                             .uses_near_cache = local_ttl > Duration{0}},
                            store, exchange);
  }

 private:
  Step pass_to_content(Status status, Exchange& exchange) const {
    exchange.state<RequestState>().status = status;
    return content_->run(exchange);
  }

  Task<Verdict> look_up_in_redis(LookupRequest lookup, Store& store, Exchange& exchange) const {
    using enum LookupResult::Action;
    const Instant deadline = Clock::now() + longest_wait;
    LookupResult result{wait};
    for (int retries = 0; retries < most_lookup_retries && Clock::now() < deadline;) {
      Pending<LookupResult> pending;
      store.find_in_redis(lookup, pending);
      result = co_await pending;
      if (result.action == wait) {
        Pending<bool> woken;
        store.wait_for_fill(woken);
        co_await woken;
        continue;
      }
      if (result.action != vary_changed && result.action != damaged) break;
      if (result.action == damaged) co_await store.purger().purge(lookup.name);
      lookup.vary = result.vary;
      lookup.variant = settings_.variant_of(lookup.vary, exchange);
      ++retries;
    }
    const Instant now = Clock::now();
    if (result.action == serve)
      co_return serve_cached(result.cached,
                             result.cached.fetched_at < result.cached.fresh_until ? Status::hit : Status::stale, now,
                             exchange);
    Verdict verdict = Verdict::next;
    if (result.lock) {
      verdict = co_await refresh(lookup, result, exchange);
    } else {
      verdict = co_await pass_to_content(
          result.action == unavailable || lookup.replaces ? Status::bypass : Status::miss, exchange);
    }
    co_return verdict;
  }

  Task<Verdict> refresh(const LookupRequest& lookup, const LookupResult& result, Exchange& exchange) const {
    if (result.cached.entry && Clock::now() < result.cached.stale_until) {
      spawn_background(exchange, [this, lookup, result](Exchange& background) {
        return refresh_in_background(lookup, result, background);
      });
      co_return serve_cached(result.cached, Status::stale, Clock::now(), exchange);
    }
    co_return co_await fill_and_answer(lookup, result, lookup.replaces ? Status::bypass : Status::miss, exchange);
  }

  Task<> refresh_in_background(const LookupRequest& lookup, const LookupResult& result, Exchange& background) const {
    co_await fill_and_answer(lookup, result, Status::stale, background);
  }

  Task<Verdict> fill_and_answer(const LookupRequest& lookup, const LookupResult& result, Status status,
                                Exchange& exchange) const {
    exchange.state<RequestState>().status = status;
    return fill(exchange, *content_, settings_, lookup, result, [status, &exchange](const CachedReply& cached) {
      return serve_cached(cached, status, Clock::now(), exchange);
    });
  }

  Settings settings_;
  PerWorker<Store> store_;
  RouteBuilder::HandlerPtr content_;
};

}  // namespace

RouteBuilder::HandlerPtr make_content_handler(Settings settings, PerWorker<Store> store,
                                              RouteBuilder::HandlerPtr content) {
  return std::make_shared<ContentHandler>(std::move(settings), store, std::move(content));
}

}  // namespace sluice::features::cache
