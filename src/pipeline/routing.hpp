#pragma once

#include "pipeline/route.hpp"
#include "sluice/pipeline/exchange.hpp"

// The steps that move a request from one location to another. The driver and the Router both take them.
namespace sluice {

inline constexpr int most_reroutes = 10;

// Sets the request's route. Returns Verdict::next unless the choice already decides the reply.
Verdict choose_route(Exchange& exchange);

// Gives reroute if an `error_page` takes over from the reply, and otherwise the same verdict.
inline Verdict apply_error_pages(Verdict verdict, Exchange& exchange) {
  const ErrorPages* pages = exchange.routing.route->error_pages.get();
  if (!pages || verdict != Verdict::respond || !exchange.response.is_default_page || exchange.reply.head_sent())
    return verdict;
  return pages->run(exchange) == Verdict::reroute ? Verdict::reroute : verdict;
}

}  // namespace sluice
