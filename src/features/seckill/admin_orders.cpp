#include "features/seckill/admin_orders.hpp"

#include <nlohmann/json.hpp>

#include "features/seckill/order.hpp"
#include "features/seckill/replies.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::seckill {
namespace {

using Json = nlohmann::json;

// A search for uncertain or refunded orders ends its page after this many calls, even if it has found little.
constexpr int most_calls_for_a_page = 50;

struct OrderQuery {
  std::string_view sale;
  std::string state;
  std::string cursor;
};

// Reads up to `most` more orders, and moves the cursor on. The cursor is empty afterwards if there are no more.
Task<bool> read_orders(SaleService& service, OrderQuery& query, std::int64_t most, std::vector<Order>& orders) {
  const RedisResult page = co_await service.store.list_orders(query.sale, query.cursor, most, query.state);
  const RedisValue listed = page.value()[1];
  for (std::size_t i = 0; i < listed.size(); ++i) {
    Order& order = orders.emplace_back(Order::parse(listed[i][0]));
    order.uncertain = listed[i][1].text() == "uncertain";
    order.refunded = listed[i][1].text() == "refunded";
  }
  query.cursor = page.value()[2].text();
  co_return page.ok();
}

Task<Verdict> send_orders_as_csv(SaleService& service, OrderQuery& query, Exchange& exchange) {
  std::string piece;
  append_csv_row(piece, {"id", "sale", "user", "quantity", "confirmed_at", "uncertain", "refunded", "items"});
  for (bool ended = false; !ended; piece.clear()) {
    std::vector<Order> orders;
    const bool is_read = co_await read_orders(service, query, largest_page, orders);
    if (!is_read) co_return exchange.fail(errors::redis_unavailable);
    for (const Order& order : orders) {
      append_csv_row(piece,
                     {order.token, query.sale, order.user, std::to_string(order.quantity), rfc3339(order.confirmed_at),
                      order.uncertain ? "true" : "false", order.refunded ? "true" : "false", order.items});
    }
    begin_csv(exchange, "orders.csv");
    ended = query.cursor.empty();
    const bool delivered = co_await exchange.reply.write(piece, ended);
    if (!delivered) co_return Verdict::drop;
  }
  co_return Verdict::respond;
}

OrderQuery read_query(const AdminCall& call) {
  OrderQuery query{call.parameters[0], call.exchange.query("state").value_or(""),
                   call.exchange.query("cursor").value_or("")};
  if (!query.state.empty() && query.state != "uncertain" && query.state != "refunded")
    throw BadInput{"state must be uncertain or refunded"};
  std::string_view sequence = query.cursor;
  if (!query.cursor.empty() &&
      !(parse_integer<std::uint64_t>(take_until(sequence, '-')) && parse_integer<std::uint32_t>(sequence)))
    throw BadInput{"cursor must be an earlier page's next_cursor"};
  return query;
}

Task<Verdict> change_order(Action action, SaleService& service, AdminCall& call) {
  Pending<SaleResult> pending;
  service.submit(call.parameters[0], {.action = action, .token = std::string{call.parameters[1]}}, pending);
  const SaleResult result = co_await pending;
  co_return reply(result, Format::json, call.exchange);
}

}  // namespace

Task<Verdict> list_orders(SaleService& service, AdminCall& call) {
  Exchange& exchange = call.exchange;
  const bool accepts_csv = exchange.request.headers.find("Accept").value_or("").starts_with("text/csv");
  const std::string format = lower_case(exchange.query("format").value_or(accepts_csv ? "csv" : "json"));
  if (format != "csv" && format != "json") throw BadInput{"format must be json or csv"};
  const std::int64_t limit = query_integer(exchange, "limit", 1, largest_page, 100);
  OrderQuery query = read_query(call);

  const RedisResult summary = co_await service.store.read(query.sale);
  const std::int64_t total = summary.value()[2].integer();
  // The orders can still be read if the sale's other keys have been lost.
  if (const std::optional<Error> error = error_in(summary); error && total == 0) co_return exchange.fail(*error);
  if (format == "csv") co_return co_await send_orders_as_csv(service, query, exchange);

  std::vector<Order> orders;
  for (int calls = 0;
       calls == 0 || (calls < most_calls_for_a_page && !query.cursor.empty() && std::ssize(orders) < limit); ++calls) {
    const bool is_read = co_await read_orders(service, query, limit - std::ssize(orders), orders);
    if (!is_read) co_return exchange.fail(errors::redis_unavailable);
  }
  Json described = Json::array();
  for (const Order& order : orders) described.push_back(order.describe(query.sale));
  co_return exchange.respond_data(
      {{"orders", described}, {"total", total}, {"next_cursor", query.cursor.empty() ? Json{} : Json(query.cursor)}});
}

Task<Verdict> refund_order(SaleService& service, AdminCall& call) {
  return change_order(Action::refund, service, call);
}
Task<Verdict> confirm_order(SaleService& service, AdminCall& call) {
  return change_order(Action::make_certain, service, call);
}

}  // namespace sluice::features::seckill
