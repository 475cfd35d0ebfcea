#include "pipeline/driver.hpp"

#include "http/request_head.hpp"
#include "pipeline/reply_buffer.hpp"
#include "pipeline/routing.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice {
namespace {

constexpr Error rewrite_cycle{500, "rewrite_cycle", "the request was rerouted more than 10 times", Fault::gateway};

// Names such as X_User and X.User would reach many backends, and $http_x_user, as if they were X-User.
void drop_ambiguous_fields(Headers& headers, bool keep_underscores) {
  static constexpr ByteSet punctuation = ByteSet{}.with("!#$%&'*+.^`|~");
  static constexpr ByteSet with_underscore = punctuation.with("_");
  const ByteSet& ambiguous = keep_underscores ? punctuation : with_underscore;
  headers.remove_if([&ambiguous](const Field& field) { return ambiguous.find_in(field.name) != field.name.size(); });
}

Task<Verdict> load_body_early(Exchange& exchange) {
  const std::optional<Error> error = co_await exchange.body.load();
  co_return error ? exchange.fail(*error) : Verdict::next;
}

Task<Verdict> run_server_rewrite(Exchange& exchange) {
  const Route& route = *(exchange.routing.route = &exchange.routing.server->route);
  Verdict verdict = Verdict::next;
  if (route.arrival_needs_body) verdict = co_await load_body_early(exchange);
  for (const auto& handler : route.arrival) {
    if (verdict != Verdict::next) break;
    verdict = co_await handler->run(exchange);
  }
  co_return verdict == Verdict::reroute ? Verdict::next : verdict;
}

// As in nginx, a subrequest skips the access checks.
bool is_access_check(const Route& route, std::size_t cursor) {
  return cursor >= route.access_begin && cursor < route.content_begin && cursor != route.late_rewrite;
}

Verdict check_tls(Exchange& exchange) {
  const std::optional<Error> refusal = tls_refusal(exchange);
  if (!refusal) return Verdict::next;
  exchange.log(Level::info, refusal->message);
  return exchange.fail(*refusal);
}

Verdict fail_on_exception(Exchange& exchange, const std::exception& exception) {
  exchange.log(Level::error, exception.what());
  exchange.response.headers.clear();
  return exchange.fail(errors::internal);
}

}  // namespace

std::optional<Error> admit(Exchange& exchange, const VirtualHosts& hosts) {
  Request& request = exchange.request;
  const VirtualServer& server = hosts.find(request.host, &exchange);
  exchange.routing.server = &server;
  exchange.routing.route = &server.route;
  if (server.ignores_invalid_headers) drop_ambiguous_fields(request.headers, server.underscores_in_headers);
  const auto path = normalise_path(request.uri, server.merge_slashes, exchange.arena);
  if (!path) return errors::bad_request.saying("the path is malformed or climbs above the root");
  request.uri = *path;
  return std::nullopt;
}

Task<> drive_request(Exchange& exchange) {
  Routing& routing = exchange.routing;
  Verdict verdict = exchange.error ? Verdict::respond : Verdict::reroute;
  try {
    for (int passes = 0; verdict == Verdict::reroute && passes <= most_reroutes; ++passes) {
      verdict = passes == 0 ? check_tls(exchange) : Verdict::next;
      const bool starts_at_server = std::exchange(routing.restarts, false) || passes == 0;
      if (verdict == Verdict::next && starts_at_server && !routing.server->route.arrival.empty())
        verdict = co_await run_server_rewrite(exchange);
      if (verdict == Verdict::next) verdict = choose_route(exchange);
      if (verdict == Verdict::next && routing.route->needs_body) verdict = co_await load_body_early(exchange);
      // An `if` may switch to a branch of the route, which has the same handlers up to that point.
      for (std::size_t cursor = 0; verdict == Verdict::next && cursor < routing.route->handlers.size(); ++cursor) {
        const Route& route = *routing.route;
        if (exchange.parent && is_access_check(route, cursor)) continue;
        if (cursor == route.content_begin) {
          exchange.answered_by = route.content_name;
          exchange.backend.made_reply = false;
        }
        verdict = co_await route.handlers[cursor]->run(exchange);
      }
      verdict = apply_error_pages(verdict == Verdict::next ? exchange.fail(errors::not_found) : verdict, exchange);
    }
    if (verdict == Verdict::reroute) {
      exchange.log(Level::error, "rewrite or internal redirection cycle");
      verdict = exchange.fail(rewrite_cycle);
    }
  } catch (const BadInput& cause) {
    verdict = cause.refuse(exchange);
  } catch (const std::exception& exception) {
    verdict = fail_on_exception(exchange, exception);
  }

  ClientStream& stream = exchange.stream();
  stream.cancel_if_client_leaves(false);
  if (verdict == Verdict::respond && !exchange.reply.head_sent()) {
    if (exchange.request.chunked && !exchange.error && stream.must_check_unread_body()) {
      const std::optional<Error> error = co_await stream.discard_body();
      if (error) verdict = exchange.fail(*error);
    }
    if (exchange.response.is_default_page) exchange.negotiate_default_page();
    if (verdict == Verdict::respond) co_await exchange.reply.write(exchange.response.body, true);
  }
  if (ReplyBuffer* buffer = exchange.reply.buffer()) co_await buffer->drain();
}

void run_log_phase(Exchange& exchange) noexcept {
  const auto logging_failure = [&exchange](const auto& work) {
    try {
      work();
    } catch (const std::exception& exception) {
      exchange.log(Level::error, exception.what());
    }
  };
  for (const auto& hook : exchange.routing.route->log) logging_failure([&] { hook->run(exchange); });
  logging_failure([&] { exchange.end(); });
}

}  // namespace sluice
