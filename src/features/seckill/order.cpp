#include "features/seckill/order.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::seckill {

Order Order::parse(RedisValue entry) {
  const RedisValue fields = entry[1];
  const std::string_view stream_id = entry[0].text();
  return {std::string{stream_id},
          std::string{fields[1].text()},
          std::string{fields[3].text()},
          parse_integer(fields[5].text()).value_or(0),
          parse_integer(stream_id.substr(0, stream_id.find('-'))).value_or(0) / 1000,
          fields[7].text() == "1",
          std::string{fields[9].text()},
          fields[10].text() == "refund"};
}

nlohmann::json Order::describe(std::string_view sale) const {
  return {{"id", token},
          {"sale", sale},
          {"user", user},
          {"token", token},
          {"quantity", quantity},
          {"confirmed_at", confirmed_at},
          {"uncertain", uncertain},
          {"refunded", refunded},
          {"items", items.empty() ? nlohmann::json{} : parse_json(items)}};
}

}  // namespace sluice::features::seckill
