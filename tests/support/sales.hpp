#pragma once

#include "support/any_redis.hpp"
#include "support/harness.hpp"

namespace sluice::test {

inline const std::string sale_routes = R"(
    location = /claim   { seckill_token sale=$arg_sale user=$json_user quantity=$json_quantity; }
    location = /confirm { seckill_confirm sale=$arg_sale user=$arg_user token=$arg_token; }
    location = /cancel  { seckill_cancel sale=$arg_sale user=$arg_user token=$arg_token; }
    location = /status  { seckill_status sale=$arg_sale; })" +
                                       observed;

/// Creates or changes the sale that the other helpers use.
inline void put_sale(const Gateway& gateway, std::string settings) {
  const Response response = gateway.admin("PUT", "sales/drop", std::move(settings));
  if (response.status != 200) throw std::runtime_error{response.body};
}

inline Request claim_request(std::string_view user, const std::string& key = "", int quantity = 1) {
  Request request{"POST", "/claim?sale=drop", {}, fmt::format(R"({{"user":"{}","quantity":{}}})", user, quantity)};
  if (!key.empty()) request.headers.emplace_back("Idempotency-Key", key);
  return request;
}

inline Response claim(const Gateway& gateway, std::string_view user, const std::string& key = "", int quantity = 1) {
  return gateway.request(claim_request(user, key, quantity));
}

/// The token of a claim that has to succeed.
inline std::string win(const Gateway& gateway, std::string_view user, int quantity = 1) {
  const Response response = claim(gateway, user, "", quantity);
  if (response.status != 200) throw std::runtime_error{response.body};
  return response.json("/data/token");
}

inline Request token_request(std::string_view route, std::string_view user, std::string_view token) {
  return {"POST", fmt::format("/{}?sale=drop&user={}&token={}", route, user, token)};
}

/// "200", or the status and its label, such as "410 sold_out".
inline std::string verdict(const Response& response) {
  return response.status == 200 ? "200" : fmt::format("{} {}", response.status, response.json("/error"));
}

inline std::string use(const Gateway& gateway, std::string_view route, std::string_view user, std::string_view token) {
  return verdict(gateway.request(token_request(route, user, token)));
}

/// "AVAILABLE HELD CONFIRMED"
inline std::string ledger(const Gateway& gateway) {
  const Response sale = gateway.admin("GET", "sales/drop");
  return fmt::format("{} {} {}", sale.json("/data/available"), sale.json("/data/held"), sale.json("/data/confirmed"));
}

inline bool ledger_becomes(const Gateway& gateway, std::string_view wanted) {
  return eventually([&] { return ledger(gateway) == wanted; });
}

}  // namespace sluice::test
