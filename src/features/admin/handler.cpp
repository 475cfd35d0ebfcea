#include "features/admin/handler.hpp"

#include <algorithm>

#include "features/admin/console.hpp"
#include "features/admin/named_tokens.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::admin {
namespace {

constexpr Error no_token{401, "unauthorized", "send the admin token as Authorization: Bearer TOKEN"};
constexpr Error too_many_guesses{429, "too_many_wrong_tokens",
                                 "too many wrong tokens have come from this address; wait a minute"};

}  // namespace

Step AdminHandler::run(Exchange& exchange) const {
  std::string_view path = exchange.request.uri;
  path.remove_prefix(std::min(location_.size(), path.size()));
  if (!exchange.request.uri.ends_with('/') && path.empty()) return exchange.redirect_to_folder();
  if (path.starts_with('/')) path.remove_prefix(1);
  exchange.response.headers.set("Cache-Control", "no-store");
  exchange.response.headers.set("X-Content-Type-Options", "nosniff");
  if (!path.starts_with("api/")) return serve_console(path, exchange);
  return serve_api(path.substr(4), exchange);
}

Task<Verdict> AdminHandler::serve_api(std::string_view path, Exchange& exchange) const {
  // The right token is refused too, or the guessing could go on.
  if (const Duration wait = parts_.guesses.wait_for(exchange.client.address); wait > Duration{0}) {
    exchange.response.headers.set("Retry-After",
                                  exchange.arena.keep_integer(std::chrono::ceil<std::chrono::seconds>(wait).count()));
    co_return exchange.fail(too_many_guesses);
  }
  const std::string_view token = bearer_token(exchange.request.headers);
  TokenLookup found{true, Caller{std::string{main_token_name}, std::string{full_role}}};
  if (!parts_.main_token.is_in(exchange.request.headers))
    found = co_await find_named_token(exchange.local(parts_.redis), token);
  if (!found.is_available)
    co_return exchange.fail(errors::redis_unavailable.saying("Redis is unavailable, so only the main token works"));
  if (found.caller) co_return co_await parts_.api.serve(path, *found.caller, exchange);

  if (!token.empty()) parts_.guesses.count_wrong(exchange.client.address);
  exchange.response.headers.set("WWW-Authenticate", R"(Bearer realm="sluice admin")");
  co_return exchange.fail(no_token);
}

}  // namespace sluice::features::admin
