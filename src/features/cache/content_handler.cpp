#include "features/cache/content_handler.hpp"

#include <limits>

#include "features/cache/fill.hpp"
#include "features/cache/key_names.hpp"
#include "features/cache/serving.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"
#include "sluice/pipeline/subrequest.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::cache {
namespace {

constexpr int most_lookup_retries = 8;
constexpr std::uint64_t largest_cached_request_body = 1024 * 1024;

// Whether a miss may fetch the whole body, although the client may have asked for only part of it.
bool may_fetch_whole(const Headers& request, std::uint64_t max_range_offset) {
  std::optional<std::string_view> range = request.find("Range");
  if (!range || max_range_offset == std::numeric_limits<std::uint64_t>::max()) return true;
  take_until(*range, '=');
  return parse_integer<std::uint64_t>(trim(take_until(*range, '-'))).value_or(max_range_offset) < max_range_offset;
}

class ContentHandler final : public Handler {
 public:
  ContentHandler(Settings settings, StoreChoice choose_store, RouteBuilder::HandlerPtr content)
      : settings_(std::move(settings)), choose_store_(std::move(choose_store)), content_(std::move(content)) {}

  Step run(Exchange& exchange) const override {
    const Request& request = exchange.request;
    const bool is_cached_method = request.is_get_or_head() || (policy_.caches_post && request.method == "POST");
    Store* store = choose_store_(exchange);
    // nginx leaves `$upstream_cache_status` empty for a request that the cache does not consider.
    if (!store || (!is_cached_method && policy_.is_nginx_style)) return content_->run(exchange);

    // A subrequest keeps its parent's $request_uri, so an inherited key would not identify the subrequest.
    const bool is_uncacheable = exchange.backend.is_order || (exchange.parent && settings_.is_inherited());
    if (!is_cached_method || is_uncacheable || needs_origin(request.headers, !policy_.is_nginx_style))
      return pass_to_content(Status::bypass, exchange);
    if (request.is_get_or_head()) {
      if (request.has_body()) return pass_to_content(Status::bypass, exchange);
      return answer(*store, request.is_head() && !policy_.converts_head ? "HEAD" : "", exchange);
    }
    return answer_post(*store, exchange);
  }

 private:
  Step pass_to_content(Status status, Exchange& exchange) const {
    exchange.state<RequestState>().status = status;
    return content_->run(exchange);
  }

  // The body is part of the question, whether or not the key has it.
  Task<Verdict> answer_post(Store& store, Exchange& exchange) const {
    const Request& request = exchange.request;
    if (request.chunked || request.content_length.value_or(0) > largest_cached_request_body)
      co_return co_await pass_to_content(Status::bypass, exchange);
    const std::optional<Error> error = co_await exchange.body.load();
    if (error) co_return exchange.fail(*error);
    const std::string digest = sha256(exchange.body.text().value_or(""));
    const std::string_view question =
        exchange.arena.join({"POST", digest, request.headers.find("Content-Type").value_or("")});
    co_return co_await answer(store, question, exchange);
  }

  // The result is empty if the request has no usable key.
  std::string_view key_of(Exchange& exchange) const {
    try {
      const std::string_view key = policy_.key.render(exchange);
      return key.size() > longest_key ? "" : key;
    } catch (const BadInput&) {
      // nginx would not refuse a request whose key is ambiguous, so the origin answers it.
      if (policy_.is_nginx_style) return "";
      throw;
    }
  }

  // `question` is empty for a plain GET, and otherwise says how the request differs from one.
  Step answer(Store& store, std::string_view question, Exchange& exchange) const {
    const std::string_view key = key_of(exchange);
    const bool is_secret = policy_.key_is_secret || needs_digest(key);
    const std::string_view name = is_secret ? exchange.arena.keep(digest_name(key)) : key;
    if (key.empty() || store.is_purge_pending(name)) return pass_to_content(Status::bypass, exchange);

    auto [required_sharing, scope] = settings_.scope_rules().of(exchange);
    for (const Variable* variable : policy_.scope_variables) {
      const std::string_view value = variable->read(exchange).value_or("");
      scope = exchange.arena.join({exchange.arena.keep_integer(std::ssize(value)), " ", value, scope});
    }
    if (!question.empty()) scope = exchange.arena.join({sha256(question), scope});
    const bool replaces = settings_.bypasses(exchange);
    const Instant now = Clock::now();
    const auto variant_for = [&](std::string_view vary) { return settings_.variant_of(vary, exchange); };
    const LocalVariants* known = replaces ? nullptr : store.find_local(name);
    const LocalVariants::Variant* local = known ? known->find(scope, variant_for, now) : nullptr;
    if (local && local->cached.sharing >= required_sharing && now < local->cached.fetched_at + policy_.local_ttl &&
        (!local->is_still_stored || local->is_still_stored()))
      return serve_cached(local->cached, Status::hit, now, exchange);

    if (store.memory().is_exhausted()) return pass_to_content(Status::bypass, exchange);
    return look_up({.name = std::string{name},
                    .public_prefix = is_secret ? settings_.public_prefix(exchange) : "",
                    .scope = std::string{scope},
                    .required_sharing = required_sharing,
                    .replaces = replaces,
                    .uses_near_cache = policy_.local_ttl > Duration{0},
                    .may_fill = may_fetch_whole(exchange.request.headers, policy_.max_range_offset),
                    .fill_rules = policy_.fill_rules},
                   store, exchange);
  }

  Task<Verdict> look_up(LookupRequest lookup, Store& store, Exchange& exchange) const {
    using enum LookupResult::Action;
    const Instant deadline = Clock::now() + policy_.longest_wait;
    LookupResult result{wait};
    for (int retries = 0; retries < most_lookup_retries;) {
      Task<LookupResult> looking = store.look_up(lookup);
      if (!policy_.is_nginx_style) looking = traced_redis(exchange, "cache", std::move(looking));
      result = co_await looking;
      if (result.action == wait && Clock::now() < deadline) {
        Pending<bool> woken;
        store.wait_for_fill(woken);
        co_await woken;
        continue;
      }
      if (result.action != vary_changed && result.action != damaged) break;
      if (result.action == damaged) co_await store.purge(lookup.name);
      lookup.vary = result.vary;
      lookup.variant = settings_.variant_of(lookup.vary, exchange);
      ++retries;
    }

    if (result.lock) co_return co_await refresh(lookup, result, exchange);
    if (result.action == serve) {
      const bool is_fresh = result.cached.fetched_at < result.cached.fresh_until;
      co_return co_await serve_cached(result.cached, is_fresh ? Status::hit : Status::updating, Clock::now(), exchange);
    }
    const bool is_bypass =
        result.action == unavailable || lookup.replaces || (!lookup.may_fill && !policy_.is_nginx_style);
    co_return co_await pass_to_content(is_bypass ? Status::bypass : Status::miss, exchange);
  }

  bool may_serve_during_refresh(const CachedReply& cached) const {
    return Clock::now() < cached.stale_until ||
           (policy_.updates_in_background && policy_.fill_rules.serves_stale_meanwhile &&
            !cached.entry->stale_terms().is_forbidden);
  }

  Step refresh(const LookupRequest& lookup, const LookupResult& result, Exchange& exchange) const {
    if (!result.cached.entry || !may_serve_during_refresh(result.cached))
      return fill(exchange, *content_, settings_, lookup, result);
    spawn_background(exchange, [this, lookup, result](Exchange& background) {
      return refresh_in_background(lookup, result, background);
    });
    return serve_cached(result.cached, Status::stale, Clock::now(), exchange);
  }

  Task<> refresh_in_background(const LookupRequest& lookup, const LookupResult& result, Exchange& background) const {
    co_await fill(background, *content_, settings_, lookup, result);
  }

  Settings settings_;
  const Policy& policy_ = settings_.policy();
  StoreChoice choose_store_;
  RouteBuilder::HandlerPtr content_;
};

}  // namespace

RouteBuilder::HandlerPtr make_content_handler(Settings settings, StoreChoice choose_store,
                                              RouteBuilder::HandlerPtr content) {
  return std::make_shared<ContentHandler>(std::move(settings), std::move(choose_store), std::move(content));
}

}  // namespace sluice::features::cache
