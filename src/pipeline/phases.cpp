#include "pipeline/phases.hpp"

#include <algorithm>

#include "http/request_head.hpp"

namespace sluice {
namespace {

constexpr int most_reroutes = 10;
constexpr Error rewrite_cycle{500, "rewrite_cycle", "the URI was rewritten more than 10 times", Fault::gateway};

// Names such as X_User and X.User would reach many backends, and $http_x_user, as if they were X-User.
void drop_ambiguous_fields(Headers& headers, bool keep_underscores) {
  static constexpr ByteSet punctuation = ByteSet{}.with("!#$%&'*+.^`|~");
  static constexpr ByteSet with_underscore = punctuation.with("_");
  const ByteSet& ambiguous = keep_underscores ? punctuation : with_underscore;
  headers.remove_if([&ambiguous](const Field& field) { return ambiguous.find_in(field.name) != field.name.size(); });
}

Verdict redirect_to_trailing_slash(Exchange& exchange) {
  std::string location;
  append_percent_encoded(location, exchange.request.uri, unsafe_in::path);
  const std::string_view args = exchange.request.args;
  return exchange.redirect(301, exchange.arena.join({location, args.empty() ? "/" : "/?", args}));
}

Verdict choose_route(Exchange& exchange) {
  const Locations::Match match = exchange.server->locations.find(exchange.request.uri, exchange);
  exchange.route = match.route ? match.route : &exchange.server->route;
  const RouteSettings& settings = exchange.route->settings;
  if (settings.internal && !exchange.may_enter_internal_locations) return exchange.fail(errors::not_found);
  if (exchange.request.content_length.value_or(0) > settings.max_body_size)
    return exchange.fail(errors::body_too_large);
  return match.needs_trailing_slash ? redirect_to_trailing_slash(exchange) : Verdict::next;
}

Task<Verdict> read_body_early(Exchange& exchange) {
  const std::optional<Error> error = co_await exchange.read_whole_body();
  co_return error ? exchange.fail(*error) : Verdict::next;
}

Task<Verdict> run_arrival(Exchange& exchange) {
  const Route& route = exchange.server->route;
  Verdict verdict = Verdict::next;
  if (route.arrival_needs_body) verdict = co_await read_body_early(exchange);
  for (const auto& handler : route.arrival) {
    if (verdict != Verdict::next) break;
    verdict = co_await handler->run(exchange);
  }
  co_return verdict == Verdict::reroute ? Verdict::next : verdict;
}

Verdict fail_on_exception(Exchange& exchange, const std::exception& exception) {
  exchange.log(Level::error, exception.what());
  exchange.response.headers.clear();
  return exchange.fail(errors::internal);
}

}  // namespace

std::optional<Error> admit(Exchange& exchange, const VirtualHosts& hosts) {
  Request& request = exchange.request;
  exchange.server = &hosts.find(request.host, exchange);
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
    if (!exchange.route->arrival.empty()) verdict = co_await run_arrival(exchange);
    if (verdict != Verdict::next) co_return verdict;

    for (int reroutes = 0; reroutes <= most_reroutes; ++reroutes) {
      verdict = choose_route(exchange);
      const Route& route = *exchange.route;
      if (verdict == Verdict::next && route.needs_body) verdict = co_await read_body_early(exchange);
      for (std::size_t cursor = 0; verdict == Verdict::next && cursor < route.handlers.size(); ++cursor) {
        // As in nginx, a subrequest has no access phase.
        if (exchange.parent && cursor >= route.access_begin && cursor < route.content_begin) continue;
        verdict = co_await route.handlers[cursor]->run(exchange);
      }
      if (verdict == Verdict::next) co_return exchange.fail(errors::not_found);
      if (verdict != Verdict::reroute) co_return verdict;
    }
    exchange.log(Level::error, "rewrite or internal redirection cycle");
    co_return exchange.fail(rewrite_cycle);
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
