#include "sluice/pipeline/router.hpp"

#include "pipeline/driver.hpp"
#include "pipeline/routing.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice {
namespace {

struct NoClient final : ClientStream {
  Task<bool> write(Piece /*piece*/) override { co_return false; }
};

Task<Verdict> predict_all(const Route::Handlers& handlers, Exchange& exchange) {
  Verdict verdict = Verdict::next;
  for (const auto& handler : handlers) {
    if (verdict == Verdict::next) verdict = co_await handler->predict(exchange);
  }
  co_return verdict;
}

}  // namespace

Task<Verdict> predict_request(Exchange& exchange) {
  const Route& server = exchange.routing.server->route;
  exchange.routing.restarts = true;
  Verdict verdict = Verdict::reroute;
  for (int passes = 0; verdict == Verdict::reroute && passes <= most_reroutes; ++passes) {
    if (std::exchange(exchange.routing.restarts, false)) {
      exchange.routing.route = &server;
      verdict = co_await predict_all(server.arrival, exchange);
    }
    if (verdict == Verdict::next || verdict == Verdict::reroute) verdict = choose_route(exchange);
    if (verdict == Verdict::next) verdict = co_await predict_all(exchange.routing.route->handlers, exchange);
    verdict = apply_error_pages(verdict, exchange);
  }
  co_return verdict;
}

Task<bool> Router::reaches(std::string_view host, std::string target, const Exchange& asker,
                           std::function<bool(Exchange&)> is_wanted) const {
  NoClient stream;
  Exchange exchange{stream};
  std::string_view rest = target;
  exchange.request = {.method = "GET", .target = target, .host = host, .uri = take_until(rest, '?'), .args = rest};
  exchange.request.uri = exchange.arena.keep(percent_decoded(exchange.request.uri));
  exchange.client = asker.client;
  exchange.worker = asker.worker;
  exchange.connection = asker.connection;
  exchange.routing = {.server = server_};
  try {
    const Verdict verdict = co_await predict_request(exchange);
    co_return verdict == Verdict::next&& is_wanted(exchange);
  } catch (const BadInput&) {
    co_return false;
  }
}

}  // namespace sluice
