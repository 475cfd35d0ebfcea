#include "upstream/forward.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/pipeline/trace.hpp"
#include "upstream/attempt.hpp"

namespace sluice::upstream {
namespace {

constexpr Error no_live_servers{502, "no_live_upstreams", "every server of the upstream is down or busy",
                                Fault::upstream};
constexpr Error order_in_doubt{502, "order_in_doubt", "the order may have been placed, so it is not sent again",
                               Fault::upstream};

// A script that asks for one more try at every try would otherwise never end.
constexpr std::size_t most_balanced_tries = 100;

bool may_be_repeated(const Exchange& exchange, std::string_view method, const Settings& settings) {
  constexpr std::string_view idempotent[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
  if (exchange.backend.is_order) return false;
  return settings.next.repeats_any_method || std::ranges::find(idempotent, method) != std::end(idempotent);
}

// A named error page passes on the whole request.
bool would_repeat_order(const Exchange& exchange) {
  const BackendState& backend = exchange.backend;
  return backend.is_order && exchange.routing.in_error_page && !exchange.request.body_dropped &&
         backend.earlier_outcome && backend.earlier_outcome->status / 100 != 4;
}

std::string_view balancing_key(Exchange& exchange, const GroupSettings& group, const Template& hash_key) {
  if (group.method != GroupSettings::Method::ip_hash) return hash_key.render(exchange);
  const IpAddress& address = exchange.client.address;
  return {reinterpret_cast<const char*>(address.bytes.data()), address.family == IpAddress::Family::v6 ? 16U : 3U};
}

// Even without buffering, the body's start is read before a server is involved, so that a short body can be sent again
// and a malformed one never arrives.
Task<std::optional<Error>> prepare_body(const Forwarding& request, Prepared& prepared) {
  RequestBody& body = request.exchange.body;
  if (!body.rewind()) co_return errors::body_lost;
  const bool needs_length = prepared.framing.chunked && !request.protocol.can_stream_unknown_length();
  if (request.settings.buffers_request || needs_length) {
    const std::optional<Error> error = co_await body.buffer();
    if (error) co_return error;
  }
  // The server may speak first, so the call does not wait for a client that has sent nothing yet.
  const bool starts_empty = !body.size() && !request.exchange.stream().has_body_input();
  if ((body.size() && !body.text()) || starts_empty) {
    prepared.first_piece = {};  // Each attempt reads the body from its start.
  } else {
    prepared.first_piece = co_await body.read();
  }
  if (body.size()) prepared.framing = {body.size()};
  co_return prepared.first_piece.error;
}

void describe_attempt(Trace::Call& call, const Attempt& attempt, bool has_failed) {
  call.address = attempt.address();
  call.status = has_failed ? 0 : attempt.head().status;
  call.has_failed = has_failed || call.status >= 500;
}

// The attempts at one request. It chooses the next server, and records each outcome against the server that gave it.
class Tries {
 public:
  Tries(const Forwarding& request, const ConfiguredGroup& block)
      : request_(request),
        block_(block),
        exchange_(request.exchange),
        group_(request.pool.group()),
        prepared_{.record = exchange_.state<Record>(),
                  .pool = &request.pool,
                  .connect_timeout = request.settings.connect_timeout,
                  .limits = request.settings.limits} {
    if (request.settings.passes_body && !exchange_.request.body_dropped)
      prepared_.framing = {exchange_.request.content_length, exchange_.request.chunked};
  }
  ~Tries() {
    if (has_begun_) prepared_.record.latest().finished = Clock::now();
  }

  Prepared& prepared() { return prepared_; }
  std::optional<std::size_t> server() const { return server_; }
  bool is_repeatable() const { return repeatable_; }
  // Whether to try the same server again, because it has said that it did not begin on the request.
  bool retries_refusal(const Failure& failure) {
    constexpr int most_refusals = 3;
    if (failure.was_refused) exchange_.backend.was_reached = was_reached_before_;
    return failure.was_refused && ++refusals_ <= most_refusals &&
           (prepared_.first_piece.last || exchange_.body.rewind());
  }

  // Applies the directives that replace parts of the request. Returns false if their variables make nothing usable.
  bool apply_overrides() {
    const Settings& settings = request_.settings;
    if (settings.body) {
      prepared_.first_piece = {settings.body->render(exchange_), true};
      prepared_.framing = {prepared_.first_piece.data.size()};
    }
    const std::string_view method = settings.method ? settings.method->render(exchange_) : "";
    prepared_.framing.method = method.empty() ? exchange_.request.method : method;
    const std::string_view local = settings.local_address ? settings.local_address->render(exchange_) : "";
    if (const std::optional<Endpoint> from = local.empty() ? std::nullopt : parse_endpoint(local))
      prepared_.local_address = {*from, settings.is_transparent};
    local_text_ = local;
    return (method.empty() || is_field_name(method)) && (local.empty() || prepared_.local_address);
  }

  // Chooses the first server.
  void begin() {
    prepared_.framing.upgrade = request_.protocol.wanted_upgrade(exchange_);
    identify_connection({});
    repeatable_ = (prepared_.first_piece.last || exchange_.body.size()) &&
                  may_be_repeated(exchange_, prepared_.framing.method, request_.settings);
    key_ = balancing_key(exchange_, group_.settings, block_.hash_key);
    attempt_started_ = started_ = Clock::now();
    prepared_.record.begin_upstream(started_);
    has_begun_ = true;
    choose();
  }

  void note_connection(const Attempt& attempt, bool is_reused, bool is_connected) {
    if (is_connected) prepared_.record.latest().address = exchange_.arena.keep(attempt.address());
    group_.requests->add();
    was_reached_before_ = exchange_.backend.was_reached;
    exchange_.backend.was_reached |= is_connected;
    prepared_.record.latest().connected = is_reused ? attempt_started_ : is_connected ? Clock::now() : Instant{};
  }

  // Handles an attempt that got no reply. The result is absent if another attempt is to be made.
  std::optional<Verdict> after_failure(const Attempt& attempt, const Failure& failure, bool was_sent, bool was_stale) {
    end_attempt();
    prepared_.record.latest().status = failure.error().status;
    exchange_.backend.sent_invalid_head = failure.kind == Failure::Kind::invalid_head;
    note_failure(attempt, failure.cause, !was_stale && failure.kind != Failure::Kind::out_of_resources);
    if (wants_next(failure) && (!was_sent || repeatable_) && choose_next(true)) return std::nullopt;
    return exchange_.fail(balancer_error_.value_or(failure.error()));
  }

  // Handles an attempt that got a head. Returns Verdict::next to relay the reply, or nothing to make another attempt.
  std::optional<Verdict> after_head(const Attempt& attempt) {
    prepared_.record.latest().head_received = end_attempt();
    if (moves_to_next_server(attempt)) return std::nullopt;
    const Response& head = attempt.head();
    if (request_.settings.intercepts_errors && exchange_.has_error_page(head.status)) return intercept(head);
    std::optional<std::string_view> elsewhere;
    for (const Field& field : head.headers) {
      if (!starts_with_ignoring_case(field.name, "X-Accel-")) continue;
      if (!elsewhere && equals_ignoring_case(field.name, "X-Accel-Redirect")) elsewhere = field.value;
      if (request_.settings.obeys_accel_limit_rate && equals_ignoring_case(field.name, "X-Accel-Limit-Rate"))
        exchange_.reply.set_rate_limit(parse_size(field.value).value_or(0));
    }
    return elsewhere && request_.settings.obeys_accel_redirect ? redirect_internally(*elsewhere, head) : Verdict::next;
  }

  // Once the head has gone out, closing without the body's end is the only way to tell the client.
  Verdict break_off(const Attempt& attempt, const Failure& failure) {
    if (attempt.client_error()) return exchange_.fail(*attempt.client_error());
    note_failure(attempt, failure.cause, false);
    return exchange_.fail(failure.error());
  }

  Verdict fail_for_want_of_servers() {
    if (balancer_error_) return exchange_.fail(*balancer_error_);
    prepared_.record.latest().address = exchange_.arena.keep(group_.settings.name);
    prepared_.record.latest().status = no_live_servers.status;
    exchange_.log(Level::error, fmt::format("upstream \"{}\" has no live servers", group_.settings.name));
    return exchange_.fail(no_live_servers);
  }

 private:
  Instant end_attempt() {
    const Instant now = Clock::now();
    group_.times->add(now - std::exchange(attempt_started_, now));
    return now;
  }

  bool wants_next(const Failure& failure) const {
    const NextUpstream& next = request_.settings.next;
    if (failure.kind == Failure::Kind::out_of_resources) return false;
    if (failure.kind == Failure::Kind::invalid_head) return next.on_invalid_head;
    return failure.kind == Failure::Kind::timeout ? next.on_timeout : next.on_error;
  }

  // Works out what a connection must have been opened with, for this request to use it.
  void identify_connection(std::string_view tls_name) {
    prepared_.tls_identity = local_text_;
    if (!request_.destination.secure) return;
    const UpstreamTls& tls = *request_.settings.tls;
    if (tls_name.empty()) tls_name = tls.name ? tls.name->render(exchange_) : request_.destination.host_header();
    prepared_.tls_name = exchange_.arena.keep(name_without_port(tls_name));
    prepared_.tls_identity = exchange_.arena.join({local_text_, tls.identity, prepared_.tls_name});
  }

  // Returns false, and leaves the server as it was, if there is none to try.
  bool choose(bool has_last_failed = false) {
    if (block_.balancer) {
      std::optional<HostPort> named = ask_balancer(has_last_failed);
      if (balancer_error_) return false;
      if (named) {
        prepared_.pool =
            balanced_pools_.emplace_back(exchange_.local(block_.balanced_pools).for_server(*named, "")).get();
        server_ = 0;
        return true;
      }
    }
    const std::optional<std::size_t> chosen = request_.pool.selector().choose(key_, tried_);
    if (!chosen) return false;
    prepared_.pool = &request_.pool;
    server_ = chosen;
    return true;
  }

  std::optional<HostPort> ask_balancer(bool has_last_failed) {
    const std::size_t limit = request_.settings.next.most_tries;
    const std::size_t most_tries = limit == 0 ? most_balanced_tries : std::min(limit, most_balanced_tries);
    Balancing balancing{prepared_.record.latest().status, has_last_failed,
                        most_tries - std::min(most_tries, allowed_tries())};
    balancer_error_ = block_.balancer->choose(exchange_, balancing);
    more_tries_ += std::min(balancing.more_tries, balancing.most_more_tries);
    prepared_.connect_timeout = balancing.connect_timeout.value_or(prepared_.connect_timeout);
    prepared_.limits.send_timeout = balancing.send_timeout.value_or(prepared_.limits.send_timeout);
    prepared_.limits.read_timeout = balancing.read_timeout.value_or(prepared_.limits.read_timeout);
    if (balancing.local_address) {
      prepared_.local_address = {*balancing.local_address};
      local_text_ = exchange_.arena.keep(balancing.local_address->text());
    }
    identify_connection(balancing.tls_name);
    return balancing.server;
  }

  std::size_t allowed_tries() const { return group_.servers.size() + more_tries_; }
  ServerState& server_state() const { return prepared_.pool->group().servers[*server_]; }

  bool choose_next(bool has_failed) {
    const NextUpstream& next = request_.settings.next;
    if (prepared_.pool == &request_.pool) tried_.push_back(*server_);
    if (++ended_tries_ == next.most_tries || ended_tries_ >= allowed_tries()) return false;
    if (next.time_limit.count() > 0 && Clock::now() - started_ >= next.time_limit) return false;
    if (!choose(has_failed)) return false;
    prepared_.record.begin_next_try(attempt_started_);
    return true;
  }

  // Whether the reply's status sends the request on to another server. The last server's reply is always the answer.
  bool moves_to_next_server(const Attempt& attempt) {
    const int status = attempt.head().status;
    prepared_.record.latest().status = status;
    ServerState& answered = server_state();
    const bool has_failed = status != 403 && status != 404;
    const bool passes =
        repeatable_ && std::ranges::count(request_.settings.next.on_statuses, status) > 0 && choose_next(has_failed);
    if (passes && has_failed) {
      count_failure(answered, attempt, true);
    } else {
      answered.note_success();
    }
    if (!passes) prepared_.record.keep_fields(attempt.head().headers, exchange_.arena);
    return passes;
  }

  // The backend has checked the request, and leaves it to an internal location to answer.
  Verdict redirect_internally(std::string_view target, const Response& reply) {
    static const FieldNames kept{"Content-Type", "Content-Disposition", "Set-Cookie", "Cache-Control",
                                 "Expires",      "Accept-Ranges"};
    const std::string path = percent_decoded(take_until(target, '?'));
    const bool is_named = path.starts_with('@');
    if (is_named ? !exchange_.body.rewind()
                 : !path.starts_with('/') || (path + '/').find("/../") != std::string::npos) {
      exchange_.log(Level::error, "the upstream's X-Accel-Redirect cannot be followed");
      return exchange_.fail(errors::not_found);
    }
    for (const Field& field : reply.headers) {
      if (lists(kept, field.name)) exchange_.response.headers.add(field.name, field.value);
    }
    exchange_.backend.earlier_outcome = {reply.status};
    if (is_named) return exchange_.redirect_internally(exchange_.arena.keep(path));
    if (!exchange_.request.is_head()) exchange_.request.method = "GET";
    exchange_.request.body_dropped = true;
    return exchange_.redirect_internally(exchange_.arena.keep(path), target);
  }

  Verdict intercept(const Response& reply) {
    for (const Field& field : reply.headers) {
      if (reply.status == 401 && equals_ignoring_case(field.name, "WWW-Authenticate"))
        exchange_.response.headers.add(field.name, field.value);
    }
    // The cache obeys fields such as Retry-After and Cache-Control, though the client gets the error page's.
    exchange_.response.hidden_fields = prepared_.record.fields;
    return exchange_.fail(reply.status);
  }

  void note_failure(const Attempt& attempt, std::string_view cause, bool blames_server) {
    exchange_.log(Level::error, fmt::format("upstream {}: {}", attempt.address(), cause));
    count_failure(server_state(), attempt, blames_server);
  }

  void count_failure(ServerState& server, const Attempt& attempt, bool blames_server) {
    group_.failures->add();
    if (blames_server && server.note_failure()) {
      exchange_.log(Level::warn, fmt::format("upstream {} is set aside for its fail_timeout", attempt.address()));
    }
  }

  const Forwarding& request_;
  const ConfiguredGroup& block_;
  Exchange& exchange_;
  Group& group_;
  Prepared prepared_;
  std::string_view key_;
  bool repeatable_ = false;
  bool was_reached_before_ = false;
  int refusals_ = 0;
  bool has_begun_ = false;
  Instant started_;
  Instant attempt_started_;
  std::optional<std::size_t> server_;
  std::vector<std::size_t> tried_;
  std::size_t ended_tries_ = 0;
  std::size_t more_tries_ = 0;
  std::string_view local_text_;
  std::optional<Error> balancer_error_;
  std::vector<std::shared_ptr<Pool>> balanced_pools_;
};

}  // namespace

Task<Verdict> forward(Forwarding request, const ConfiguredGroup& block) {
  Exchange& exchange = request.exchange;
  if (would_repeat_order(exchange)) co_return exchange.fail(order_in_doubt);
  Tries tries{request, block};
  // The backend may be given the file's name in place of the body.
  if (exchange.request.has_body() && exchange.body.belongs_in_file()) {
    const std::optional<Error> error = co_await exchange.body.buffer();
    if (error) co_return exchange.fail(*error);
  }
  if (request.settings.passes_body && exchange.request.has_body() && !request.settings.body) {
    const std::optional<Error> error = co_await prepare_body(request, tries.prepared());
    if (error) co_return exchange.fail(*error);
  }
  if (!tries.apply_overrides()) {
    exchange.log(Level::error, "variables have made a method or a local address that is not valid");
    co_return exchange.fail(errors::internal);
  }
  if (!request.settings.ignores_client_abort) exchange.cancel_if_client_leaves();
  tries.begin();
  if (!tries.server()) co_return tries.fail_for_want_of_servers();

  for (bool may_reuse = true;;) {
    CallSpan span{exchange, Callee::upstream, tries.prepared().framing.method};
    span.inject(exchange);
    Attempt attempt{request, tries.prepared(), *tries.server()};
    const bool is_reused = may_reuse && attempt.reuse_connection(!tries.is_repeatable());
    std::optional<Failure> failure;
    if (!is_reused) failure = co_await attempt.connect();
    const bool is_sent = !failure;
    tries.note_connection(attempt, is_reused, is_sent);
    if (is_sent) failure = co_await attempt.start_call();
    if (!failure && attempt.head().status < 200) failure = co_await attempt.pass_interim_replies();
    if (std::optional<Failure> reported = is_sent ? attempt.check_diagnostics() : std::nullopt)
      failure = std::move(reported);
    if (Trace::Call* call = span.call()) describe_attempt(*call, attempt, failure.has_value());
    if (failure && attempt.client_error()) co_return exchange.fail(*attempt.client_error());

    if (failure && tries.retries_refusal(*failure)) continue;

    // If the server closed an idle connection just as it was reused, that does not count as the server's failure.
    const bool was_stale = failure && is_reused && failure->received_nothing && failure->kind == Failure::Kind::error;
    may_reuse = !(was_stale && tries.is_repeatable());
    if (!may_reuse) continue;
    const std::optional<Verdict> verdict =
        failure ? tries.after_failure(attempt, *failure, is_sent, was_stale) : tries.after_head(attempt);
    if (!verdict) continue;
    if (verdict != Verdict::next) co_return *verdict;
    failure = co_await attempt.relay_reply();
    span.end(failure && !attempt.client_error());
    co_return failure ? tries.break_off(attempt, *failure) : Verdict::respond;
  }
}

}  // namespace sluice::upstream
