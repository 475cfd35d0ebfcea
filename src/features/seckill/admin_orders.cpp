#include "features/seckill/admin_orders.hpp"

#include <nlohmann/json.hpp>

#include "features/seckill/order.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::seckill {
namespace {

using Json = nlohmann::json;

Task<Verdict> send_orders_as_csv(SaleService& service, std::string_view sale, std::string cursor, Exchange& exchange) {
  std::string piece;
  append_csv_row(piece, {"id", "sale", "user", "quantity", "confirmed_at", "uncertain"});
  for (bool ended = false; !ended; piece.clear()) {
    const RedisResult page = co_await service.store.list_orders(sale, cursor, largest_page);
    if (!page.ok()) co_return exchange.fail(errors::redis_unavailable);
    for (std::size_t i = 0; i < page.value().size(); ++i) {
      const Order order = Order::parse(page.value()[i]);
      append_csv_row(piece, {order.token, sale, order.user, std::to_string(order.quantity), rfc3339(order.confirmed_at),
                             order.uncertain ? "true" : "false"});
      cursor = order.stream_id;
    }
    begin_csv(exchange, "orders.csv");
    ended = page.value().size() < largest_page;
    const bool delivered = co_await exchange.reply.write(piece, ended);
    if (!delivered) co_return Verdict::drop;
  }
  co_return Verdict::respond;
}

}  // namespace

Task<Verdict> list_orders(SaleService& service, AdminCall& call) {
  Exchange& exchange = call.exchange;
  const std::string_view sale = call.parameters[0];
  const bool accepts_csv = exchange.request.headers.find("Accept").value_or("").starts_with("text/csv");
  const std::string format = lower_case(exchange.query("format").value_or(accepts_csv ? "csv" : "json"));
  if (format != "csv" && format != "json") throw BadInput{"format must be json or csv"};
  const std::int64_t limit = query_integer(exchange, "limit", 1, largest_page, 100);
  std::string cursor = exchange.query("cursor").value_or("");
  std::string_view sequence = cursor;
  if (!cursor.empty() &&
      !(parse_integer<std::uint64_t>(take_until(sequence, '-')) && parse_integer<std::uint32_t>(sequence)))
    throw BadInput{"cursor must be an earlier page's next_cursor"};

  const RedisResult summary = co_await service.store.read(sale);
  const std::int64_t total = summary.value()[2].integer();
  // The orders can still be read if the sale's other keys have been lost.
  if (const std::optional<Error> error = error_in(summary); error && total == 0) co_return exchange.fail(*error);
  if (format == "csv") {
    const Verdict verdict = co_await send_orders_as_csv(service, sale, cursor, exchange);
    co_return verdict;
  }
  const RedisResult page = co_await service.store.list_orders(sale, cursor, limit + 1);
  if (!page.ok()) co_return exchange.fail(errors::redis_unavailable);
  Json orders = Json::array();
  for (std::size_t i = 0; i < std::min(page.value().size(), static_cast<std::size_t>(limit)); ++i) {
    const Order order = Order::parse(page.value()[i]);
    orders.push_back(order.describe(sale));
    cursor = order.stream_id;
  }
  co_return exchange.respond_data({{"orders", orders},
                                   {"total", total},
                                   {"next_cursor", page.value().size() > orders.size() ? Json(cursor) : Json{}}});
}

}  // namespace sluice::features::seckill
