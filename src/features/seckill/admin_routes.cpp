#include "features/seckill/admin_routes.hpp"

#include <nlohmann/json.hpp>

#include "features/seckill/order_list.hpp"
#include "features/seckill/refusals.hpp"
#include "features/seckill/webhook.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::seckill {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t most_sales = 10'000;
constexpr std::int64_t largest_total = 1'000'000'000;
constexpr Error not_configured{404, "sales_not_configured", "no location has a seckill_ directive"};
constexpr Error too_many_sales{409, "too_many_sales", "there are 10,000 sales; delete some first"};

Json unless_empty(RedisValue text) { return text.text().empty() ? Json{} : Json(text.text()); }

// From a reply of manage.lua.
Json describe(std::string_view sale, RedisValue reply) {
  const Standing standing = Standing::of(reply[0]);
  return {{"id", sale},
          {"state", standing.state},
          {"total", standing.total},
          {"available", standing.available()},
          {"held", standing.held},
          {"confirmed", standing.confirmed},
          {"per_user", standing.per_user},
          {"hold_seconds", standing.hold_seconds},
          {"starts_at", unless_zero(standing.starts_at)},
          {"ends_at", unless_zero(standing.ends_at)},
          {"paused", standing.paused},
          {"min_replicas", standing.min_replicas},
          {"orders", reply[2].integer()},
          {"undelivered", standing.notifies ? reply[3].integer() : 0},
          {"notify_url", unless_empty(reply[4][0])},
          {"notify_error", standing.notifies ? unless_empty(reply[4][2]) : Json{}}};
}

std::string new_secret() { return "whsec_" + to_base64(random_bytes(32)); }

std::string as_libraries_take_it(std::string_view secret) {
  return "whsec_" + to_base64(signing_key(secret).value_or(""));
}

// The fields that are given, as manage.lua takes them. Null restores a default.
RedisWords read_settings(const Fields& fields) {
  struct Number {
    const char* name;
    std::int64_t least, most, usual;
  };
  constexpr Number numbers[] = {
      {"per_user", 1, largest_total, 1}, {"hold_seconds", 0, 30 * 86'400, 300}, {"min_replicas", 0, 16, 0}};
  fields.refuse_all_but({"total", "per_user", "hold_seconds", "starts_at", "ends_at", "paused", "min_replicas",
                         "notify_url", "notify_secret"});
  RedisWords words;
  if (const auto total = fields.integer("total", 0, largest_total)) words.add("total").add(*total);
  for (const auto& [name, least, most, usual] : numbers) {
    if (fields.mentions(name)) words.add(name).add(fields.integer(name, least, most).value_or(usual));
  }
  for (const char* name : {"starts_at", "ends_at"}) {
    if (fields.mentions(name)) words.add(name).add(fields.time(name).value_or(0));
  }
  if (fields.mentions("paused")) words.add("paused").add(fields.flag("paused").value_or(false) ? 1 : 0);
  if (fields.mentions("notify_url")) {
    const std::string url = fields.text("notify_url", 2048).value_or("");
    if (!url.empty() && !HttpUrl::parse(url))
      throw BadInput{"notify_url must be an http:// or https:// URL, without a user"};
    words.add("notify_url").add(url).add("notifies").add(url.empty() ? 0 : 1);
  }
  if (fields.mentions("notify_secret")) {
    const std::string secret = fields.text("notify_secret", 256).value_or(new_secret());
    if (signing_key(secret).value_or("").size() < 16)
      throw BadInput{"notify_secret must be at least 16 bytes, as text or as whsec_ and Base64"};
    words.add("notify_secret").add(secret);
  }
  return words;
}

Task<Verdict> list(Shop& shop, AdminCall& call) {
  const std::int64_t limit = query_integer(call.exchange, "limit", 1, largest_page, 100);
  const std::string cursor = call.exchange.query("cursor").value_or("");
  const RedisResult listed = co_await shop.books.list_sales(cursor, limit + 1);
  if (!listed.ok()) co_return call.exchange.fail(errors::redis_unavailable);
  const RedisValue ids = listed.value();
  const std::size_t count = std::min(ids.size(), static_cast<std::size_t>(limit));
  std::vector<Task<RedisResult>> readings;
  for (std::size_t i = 0; i < count; ++i) readings.push_back(shop.books.read(ids[i].text()));
  Json sales = Json::array();
  for (std::size_t i = 0; i < count; ++i) {
    const RedisResult result = co_await readings[i];
    if (!result.ok()) co_return call.exchange.fail(errors::redis_unavailable);
    if (!fault_in(result)) sales.push_back(describe(ids[i].text(), result.value()));
  }
  co_return call.exchange.respond_data(
      {{"sales", sales}, {"next_cursor", ids.size() > count ? Json(ids[count - 1].text()) : Json{}}});
}

Task<Verdict> read(Shop& shop, AdminCall& call) {
  const RedisResult result = co_await shop.books.read(call.parameters[0]);
  const std::optional<Error> fault = fault_in(result);
  co_return fault ? call.exchange.fail(*fault)
                  : call.exchange.respond_data(describe(call.parameters[0], result.value()));
}

Task<Verdict> read_secret(Shop& shop, AdminCall& call) {
  const RedisResult result = co_await shop.books.read(call.parameters[0]);
  const std::optional<Error> fault = fault_in(result);
  co_return fault ? call.exchange.fail(*fault)
                  : call.exchange.respond_data({{"notify_secret", as_libraries_take_it(result.value()[4][1].text())}});
}

Task<Verdict> put(Shop& shop, AdminCall& call) {
  const std::string_view sale = call.parameters[0];
  if (sale.size() > longest_sale_id || !is_utf8(sale)) throw BadInput{"a sale's id must be UTF-8 of at most 128 bytes"};
  const Json given = read_fields(call.exchange);
  const Fields fields{given};
  RedisWords arguments;
  arguments.add("put").add(to_hex(random_bytes(8))).add(new_secret()).add_all(read_settings(fields));
  // The script checks this too, but by then a new sale is in the catalog.
  if (const auto end = fields.time("ends_at").value_or(0); end > 0 && end <= fields.time("starts_at").value_or(0))
    co_return call.exchange.fail(refusal_named("bad_window"));
  if (fields.find("total")) {
    // First, so that no sale exists which nobody tends.
    const RedisResult listed = co_await shop.books.change_catalog("add", sale, most_sales);
    if (!listed.ok() || listed.value().integer() == 0)
      co_return call.exchange.fail(listed.ok() ? too_many_sales : *fault_in(listed));
  }
  Durability durability{.adds_data = false};
  const RedisResult result = co_await shop.books.run(Books::Script::manage, sale, arguments, &durability);
  if (const std::optional<Error> fault = fault_in(result)) co_return call.exchange.fail(*fault);
  if (!durability.is_met) co_return call.exchange.fail(outcome_unknown);
  shop.courier.tend_now(sale);
  co_return call.exchange.respond_data(describe(sale, result.value()));
}

Task<Verdict> remove(Shop& shop, AdminCall& call) {
  const std::string_view sale = call.parameters[0];
  const RedisWords arguments{query_flag(call.exchange, "force", false) ? "delete all" : "delete"};
  const RedisResult result = co_await shop.books.run(Books::Script::manage, sale, arguments);
  const std::optional<Error> fault = fault_in(result);
  if (!fault || fault->status == 404) co_await shop.books.change_catalog("remove", sale, 0);
  co_return fault ? call.exchange.fail(*fault) : call.exchange.respond_data({{"id", sale}, {"deleted", true}});
}

}  // namespace

std::vector<AdminRoute> sale_routes(const std::function<Shop*(const Exchange&)>& shop_for) {
  const auto in_shop = [shop_for](Task<Verdict> (*run)(Shop&, AdminCall&)) {
    return [shop_for, run](AdminCall& call) -> Step {
      Shop* shop = shop_for(call.exchange);
      return shop ? Step{run(*shop, call)} : Step{call.exchange.fail(not_configured)};
    };
  };
  const ApiField limit{"limit", "integer", "Up to 1000"};
  const ApiField cursor{"cursor", "string", "An earlier page's next_cursor"};
  const std::vector<ApiField> settings{{"total", "integer", "All the stock, with what is held and confirmed"},
                                       {"per_user", "integer", ""},
                                       {"hold_seconds", "integer", "0 confirms at once"},
                                       {"starts_at", "string", "RFC 3339 or Unix seconds"},
                                       {"ends_at", "string", "RFC 3339 or Unix seconds"},
                                       {"paused", "boolean", ""},
                                       {"min_replicas", "integer", "The fewest that must have a win before it is told"},
                                       {"notify_url", "string", "Where orders are posted"},
                                       {"notify_secret", "string", "What signs them"}};
  return {
      {"GET", "sales", {"listSales", "A page of sales, by id", {limit, cursor}}, in_shop(list)},
      {"GET", "sales/{id}", {"readSale", "A sale and its ledger"}, in_shop(read)},
      {"PUT",
       "sales/{id}",
       {"putSale", "Create a sale, or change the fields that are given", {}, settings},
       in_shop(put)},
      {"DELETE",
       "sales/{id}",
       {"deleteSale",
        "Delete a sale with its holds and orders",
        {{"force", "boolean", "Even if some are undelivered"}}},
       in_shop(remove)},
      {"GET",
       "sales/{id}/orders",
       {"listOrders",
        "Confirmed orders, the oldest first",
        {limit, cursor, {"format", "string", "json, or csv for all of them"}}},
       in_shop(list_orders)},
      {"GET", "sales/{id}/notify-secret", {"readNotifySecret", "What signs the sale's orders"}, in_shop(read_secret)},
  };
}

}  // namespace sluice::features::seckill
