#include "pipeline/phases.hpp"

#include <algorithm>

#include "http/request_head.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice {
namespace {

constexpr int most_reroutes = 10;
constexpr Error rewrite_cycle{500, "rewrite_cycle", "the request was rerouted more than 10 times", Fault::gateway};

// Names such as X_User and X.User would reach many backends, and $http_x_user, as if they were X-User.
void drop_ambiguous_fields(Headers& headers, bool keep_underscores) {
  static constexpr ByteSet punctuation = ByteSet{}.with("!#$%&'*+.^`|~");
  static constexpr ByteSet with_underscore = punctuation.with("_");
  const ByteSet& ambiguous = keep_underscores ? punctuation : with_underscore;
  headers.remove_if([&ambiguous](const Field& field) { return ambiguous.find_in(field.name) != field.name.size(); });
}

Verdict enter_named_location(Exchange& exchange) {
  const Route* route = exchange.server->locations.named(std::exchange(exchange.detours.named_location, {}));
  if (!route) {
    exchange.log(Level::error, "a variable named a location that does not exist");
    return exchange.fail(errors::internal);
  }
  exchange.route = route;
  exchange.may_enter_internal_locations = true;
  return Verdict::next;
}

Verdict choose_route(Exchange& exchange) {
  if (!exchange.detours.named_location.empty()) return enter_named_location(exchange);
  const Request& request = exchange.request;
  const Locations::Match match = exchange.server->locations.find(request.uri, exchange);
  exchange.route = match.route ? match.route : &exchange.server->route;
  const RouteSettings& settings = exchange.route->settings;
  if (settings.internal && !exchange.may_enter_internal_locations) return exchange.fail(errors::not_found);
  if (request.has_body() && request.content_length.value_or(0) > settings.max_body_size) {
    return exchange.fail(errors::body_too_large);
  }
  return match.needs_trailing_slash ? exchange.redirect_to_folder() : Verdict::next;
}

// The verdict once `error_page` has had its say.
Verdict after_error_pages(Verdict verdict, Exchange& exchange) {
  const ErrorPages* pages = exchange.route->error_pages.get();
  if (verdict != Verdict::respond || !pages || !exchange.response.is_stock || exchange.head_sent()) return verdict;
  return pages->run(exchange) == Verdict::reroute ? Verdict::reroute : verdict;
}

Task<Verdict> read_body_early(Exchange& exchange) {
  const std::optional<Error> error = co_await exchange.read_whole_body();
  co_return error ? exchange.fail(*error) : Verdict::next;
}

Task<Verdict> run_arrival(Exchange& exchange) {
  const Route& route = *(exchange.route = &exchange.server->route);
  Verdict verdict = Verdict::next;
  if (route.arrival_needs_body) verdict = co_await read_body_early(exchange);
  for (const auto& handler : route.arrival) {
    if (verdict != Verdict::next) break;
    verdict = co_await handler->run(exchange);
  }
  co_return verdict == Verdict::reroute ? Verdict::next : verdict;
}

// As in nginx, a subrequest skips these.
bool is_access_check(const Route& route, std::size_t cursor) {
  return cursor >= route.access_begin && cursor < route.content_begin && cursor != route.late_rewrite;
}

Verdict fail_on_exception(Exchange& exchange, const std::exception& exception) {
  exchange.log(Level::error, exception.what());
  exchange.response.headers.clear();
  return exchange.fail(errors::internal);
}

}  // namespace

std::optional<Error> admit(Exchange& exchange, const VirtualHosts& hosts) {
  Request& request = exchange.request;
  exchange.server = &hosts.find(request.host, &exchange);
  exchange.route = &exchange.server->route;
  drop_ambiguous_fields(request.headers, exchange.server->underscores_in_headers);
  const auto path = normalise_path(request.uri, exchange.server->merge_slashes, exchange.arena);
  if (!path) return errors::bad_request.saying("the path is malformed or climbs above the root");
  request.uri = *path;
  return std::nullopt;
}

Task<Verdict> run_phases(Exchange& exchange) {
  try {
    Verdict verdict = Verdict::next;
    if (const std::optional<Error> refusal = tls_refusal(exchange)) {
      exchange.log(Level::info, refusal->message);
      verdict = exchange.fail(*refusal);
    }
    exchange.detours.restarts = verdict == Verdict::next;
    for (int reroutes = 0; reroutes <= most_reroutes; ++reroutes) {
      if (std::exchange(exchange.detours.restarts, false) && !exchange.server->route.arrival.empty()) {
        verdict = co_await run_arrival(exchange);
      }
      if (verdict == Verdict::next) verdict = choose_route(exchange);
      const Route& route = *exchange.route;
      if (verdict == Verdict::next && route.needs_body) verdict = co_await read_body_early(exchange);
      for (std::size_t cursor = 0; verdict == Verdict::next && cursor < route.handlers.size(); ++cursor) {
        if ((exchange.parent || exchange.detours.is_probe) && is_access_check(route, cursor)) continue;
        if (exchange.detours.is_probe && cursor + 1 == route.handlers.size()) co_return Verdict::next;
        if (cursor == route.content_begin) exchange.answered_by = route.content_name;
        verdict = co_await route.handlers[cursor]->run(exchange);
      }
      verdict = after_error_pages(verdict == Verdict::next ? exchange.fail(errors::not_found) : verdict, exchange);
      if (verdict != Verdict::reroute) co_return verdict;
      verdict = Verdict::next;
    }
    exchange.log(Level::error, "rewrite or internal redirection cycle");
    co_return exchange.fail(rewrite_cycle);
  } catch (const BadInput& cause) {
    co_return cause.refuse(exchange);
  } catch (const std::exception& exception) {
    co_return fail_on_exception(exchange, exception);
  }
}

void run_log_phase(Exchange& exchange) noexcept {
  for (const auto& hook : exchange.route->log) {
    try {
      hook->run(exchange);
    } catch (const std::exception& exception) {
      exchange.log(Level::error, exception.what());
    }
  }
}

}  // namespace sluice
