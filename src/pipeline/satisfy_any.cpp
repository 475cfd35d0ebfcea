#include "pipeline/satisfy_any.hpp"

#include "sluice/pipeline/exchange.hpp"

namespace sluice {

Task<Verdict> SatisfyAny::try_each(Exchange& exchange) const {
  const std::optional<Error> earlier_error = exchange.error;
  std::optional<Response> refusal;
  std::optional<Error> refusal_error;
  for (const auto& check : checks_) {
    Response before = exchange.response;
    exchange.client.check_abstained = false;
    const Verdict verdict = co_await check->run(exchange);
    if (verdict == Verdict::next && exchange.client.check_abstained) continue;
    const int status = exchange.response.status;
    if (verdict != Verdict::respond || exchange.reply.head_sent() || (status != 401 && status != 403))
      co_return verdict;

    if (!refusal || refusal->status != 401) {
      refusal = exchange.response;
      refusal_error = exchange.error;
    } else if (const auto challenge = exchange.response.headers.find("WWW-Authenticate")) {
      refusal->headers.add("WWW-Authenticate", *challenge);
    }
    exchange.response = std::move(before);
    exchange.error = earlier_error;
  }
  if (!refusal) co_return Verdict::next;
  exchange.response = std::move(*refusal);
  exchange.error = refusal_error;
  co_return Verdict::respond;
}

}  // namespace sluice
