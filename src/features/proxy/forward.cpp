#include "features/proxy/forward.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "features/proxy/attempt.hpp"

namespace sluice::features::proxy {
namespace {

constexpr Error no_live_servers{502, "no_live_upstreams", "every server of the upstream is down or busy",
                                Fault::upstream};
constexpr std::uint64_t largest_replayed_body = 1024 * 1024;

constexpr Error order_in_doubt{502, "order_in_doubt", "the order may have been placed, so it is not sent again",
                               Fault::upstream};

bool may_be_repeated(const Exchange& exchange, const ProxySettings& settings) {
  constexpr std::string_view idempotent[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
  if (exchange.is_order) return false;
  return settings.next.repeats_any_method || std::ranges::count(idempotent, exchange.request.method) > 0;
}

// A named error page passes on the whole request.
bool would_repeat_order(const Exchange& exchange) {
  const Exchange::Detours& detours = exchange.detours;
  return exchange.is_order && detours.in_error_page && !exchange.request.body_dropped && detours.earlier_outcome &&
         detours.earlier_outcome->status / 100 != 4;
}

std::string_view balancing_key(Exchange& exchange, const UpstreamSettings& upstream, const Template& hash_key) {
  if (upstream.method != UpstreamSettings::Method::ip_hash) return hash_key.render(exchange);
  const IpAddress& address = exchange.client.address;
  return {reinterpret_cast<const char*>(address.bytes.data()), address.family == IpAddress::Family::v6 ? 16U : 3U};
}

// The body's start is read before the upstream is involved, so that a short body can be sent again, and a malformed
// one never arrives.
Task<BodyPiece> read_first_piece(Exchange& exchange, const ProxySettings& settings, bool may_be_retried) {
  const Request& request = exchange.request;
  const bool is_worth_keeping = (may_be_retried || exchange.may_be_replayed()) && request.content_length &&
                                *request.content_length <= largest_replayed_body;
  BodyPiece piece;
  if (is_worth_keeping || (settings.speaks_1_0 && request.chunked)) piece.error = co_await exchange.read_whole_body();
  if (!piece.error) piece = co_await exchange.read_body();
  co_return piece;
}

// The attempts at one request: which server is next, and what each outcome says of it.
class Tries {
 public:
  Tries(const Forwarding& request, std::string_view key)
      : request_(request),
        exchange_(request.exchange),
        upstream_(request.pool.upstream()),
        key_(key),
        repeatable_(request.first_piece.last && may_be_repeated(exchange_, request.settings)),
        server_(request.pool.balancer().choose(key, {})) {}
  ~Tries() { request_.record.finished = Clock::now(); }

  Task<Verdict> run() {
    if (!server_) co_return fail_for_want_of_servers();
    Instant started = request_.record.started;
    for (bool may_reuse = true;;) {
      Attempt attempt{request_, *server_};
      upstream_.requests->add();
      const bool reused = may_reuse && attempt.reuse_connection(!repeatable_);
      std::optional<Failure> failure;
      if (!reused) failure = co_await attempt.connect();
      const bool sent = !failure;
      exchange_.was_forwarded |= sent;
      request_.record.connected = reused ? started : sent ? Clock::now() : Instant{};
      if (sent) failure = co_await attempt.exchange_heads();
      if (attempt.client_error() && failure) co_return exchange_.fail(*attempt.client_error());

      // An idle connection that the server closed just as it was used says nothing against the server.
      const bool was_stale = failure && reused && failure->heard_nothing && failure->kind == Failure::Kind::error;
      may_reuse = !(was_stale && repeatable_);
      if (!may_reuse) continue;
      const Instant now = Clock::now();
      upstream_.times->add(now - std::exchange(started, now));
      if (failure) {
        request_.record.add_attempt(attempt.address(), failure->error().status, exchange_.arena);
        note_failure(attempt, failure->cause, !was_stale && failure->kind != Failure::Kind::own);
        if (wants_next(*failure) && (!sent || repeatable_) && choose_next()) continue;
        co_return exchange_.fail(failure->error());
      }
      request_.record.head_received = now;
      if (passes_over(attempt)) continue;
      if (request_.settings.intercepts_errors && exchange_.has_error_page(attempt.reply().status))
        co_return intercept(attempt.reply());
      const std::optional<std::string_view> elsewhere = attempt.reply().headers.find("X-Accel-Redirect");
      if (elsewhere && request_.settings.follows_redirects) co_return redirect_internally(*elsewhere, attempt.reply());
      failure = co_await attempt.relay_reply();
      co_return failure ? break_off(attempt, *failure) : Verdict::respond;
    }
  }

 private:
  bool wants_next(const Failure& failure) const {
    const NextUpstream& next = request_.settings.next;
    if (failure.kind == Failure::Kind::own) return false;
    if (failure.kind == Failure::Kind::invalid_head) return next.on_invalid_head;
    return failure.kind == Failure::Kind::timeout ? next.on_timeout : next.on_error;
  }

  bool choose_next() {
    const NextUpstream& next = request_.settings.next;
    tried_.push_back(*server_);
    if (tried_.size() == next.most_tries) return false;
    if (next.time_limit.count() > 0 && Clock::now() - request_.record.started >= next.time_limit) return false;
    const std::optional<std::size_t> chosen = request_.pool.balancer().choose(key_, tried_);
    if (chosen) server_ = chosen;
    return chosen.has_value();
  }

  // Whether the reply's status sends the request on to another server. The last server's reply is always the answer.
  bool passes_over(const Attempt& attempt) {
    const int status = attempt.reply().status;
    request_.record.add_attempt(attempt.address(), status, exchange_.arena);
    const std::size_t answered = *server_;
    const bool passes =
        repeatable_ && std::ranges::count(request_.settings.next.on_statuses, status) > 0 && choose_next();
    if (passes && status != 403 && status != 404) {
      count_failure(answered, attempt, true);
    } else {
      upstream_.servers[answered].note_success();
    }
    if (!passes) request_.record.keep_fields(attempt.reply().headers, exchange_.arena);
    return passes;
  }

  // The backend has checked the request, and leaves it to an internal location to answer.
  Verdict redirect_internally(std::string_view target, const Response& reply) {
    static const FieldNames kept{"Content-Type", "Content-Disposition", "Set-Cookie", "Cache-Control", "Expires"};
    const std::string path = percent_decoded(take_until(target, '?'));
    const bool is_named = path.starts_with('@');
    if (is_named ? exchange_.body_is_spent()
                 : !path.starts_with('/') || (path + '/').find("/../") != std::string::npos) {
      exchange_.log(Level::error, "the upstream's X-Accel-Redirect cannot be followed");
      return exchange_.fail(errors::not_found);
    }
    for (const Field& field : reply.headers) {
      if (lists(kept, field.name)) exchange_.response.headers.add(field.name, field.value);
    }
    exchange_.detours.earlier_outcome = {reply.status};
    if (is_named) return exchange_.redirect_internally(exchange_.arena.keep(path));
    if (!exchange_.request.is_head()) exchange_.request.method = "GET";
    exchange_.request.body_dropped = true;
    return exchange_.redirect_internally(exchange_.arena.keep(path), target);
  }

  Verdict intercept(const Response& reply) {
    const std::optional<std::string_view> challenge = reply.headers.find("WWW-Authenticate");
    if (reply.status == 401 && challenge) exchange_.response.headers.set("WWW-Authenticate", *challenge);
    return exchange_.fail(reply.status);
  }

  // Once the head has gone out, closing without the body's end is the only way to tell the client.
  Verdict break_off(const Attempt& attempt, const Failure& failure) {
    if (attempt.client_error()) return exchange_.fail(*attempt.client_error());
    note_failure(attempt, failure.cause, false);
    return exchange_.fail(failure.error());
  }

  void note_failure(const Attempt& attempt, std::string_view cause, bool blames_server) {
    exchange_.log(Level::error, fmt::format("upstream {}: {}", attempt.address(), cause));
    count_failure(*server_, attempt, blames_server);
  }

  void count_failure(std::size_t server, const Attempt& attempt, bool blames_server) {
    upstream_.failures->add();
    if (blames_server && upstream_.servers[server].note_failure()) {
      exchange_.log(Level::warn, fmt::format("upstream {} is set aside for its fail_timeout", attempt.address()));
    }
  }

  Verdict fail_for_want_of_servers() {
    request_.record.add_attempt(upstream_.settings.name, no_live_servers.status, exchange_.arena);
    exchange_.log(Level::error, fmt::format("upstream \"{}\" has no live servers", upstream_.settings.name));
    return exchange_.fail(no_live_servers);
  }

  const Forwarding& request_;
  Exchange& exchange_;
  Upstream& upstream_;
  std::string_view key_;
  bool repeatable_;
  std::optional<std::size_t> server_;
  std::vector<std::size_t> tried_;
};

}  // namespace

Task<Verdict> forward(Exchange& exchange, const ProxySettings& settings, const Destination& destination,
                      UpstreamPool& pool, const Template& hash_key) {
  if (would_repeat_order(exchange)) co_return exchange.fail(order_in_doubt);
  if (exchange.body_is_lost() && exchange.request.has_body()) co_return exchange.fail(errors::body_lost);
  const UpstreamSettings& upstream = pool.upstream().settings;
  Forwarding request{exchange, settings, destination, pool, exchange.state<Record>()};
  request.record.begin(destination.host_header(), destination.secure);
  if (settings.passes_body && exchange.request.has_body()) {
    const bool may_be_retried = upstream.servers.size() > 1 && may_be_repeated(exchange, settings);
    request.first_piece = co_await read_first_piece(exchange, settings, may_be_retried);
    if (request.first_piece.error) co_return exchange.fail(*request.first_piece.error);
  }
  request.upgrade = wanted_upgrade(exchange, settings);
  if (destination.secure) {
    const UpstreamTls& tls = *settings.tls;
    request.tls_name =
        exchange.arena.keep(name_without_port(tls.name ? tls.name->render(exchange) : destination.host_header()));
    request.tls_identity = exchange.arena.join({tls.identity, request.tls_name});
  }
  if (!settings.ignores_client_abort) exchange.cancel_if_client_leaves();
  request.record.started = Clock::now();
  Tries tries{request, balancing_key(exchange, upstream, hash_key)};
  const Verdict verdict = co_await tries.run();
  co_return verdict;
}

}  // namespace sluice::features::proxy
