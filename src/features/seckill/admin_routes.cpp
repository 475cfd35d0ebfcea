#include "features/seckill/admin_routes.hpp"

#include <nlohmann/json.hpp>

#include "features/seckill/admin_orders.hpp"
#include "features/seckill/items.hpp"
#include "features/seckill/refusals.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/pipeline/fields.hpp"
#include "sluice/upstream/webhook.hpp"

namespace sluice::features::seckill {
namespace {

using Json = nlohmann::json;

constexpr std::int64_t max_sales = 10'000;
constexpr std::int64_t most_replicas = 16;

constexpr Error not_configured{404, "sales_not_configured", "no location has a seckill_ directive"};
constexpr Error too_many_sales{409, "too_many_sales", "there are 10,000 sales; delete some first"};

Json unless_empty(RedisValue text) { return text.text().empty() ? Json{} : Json(text.text()); }

// Converts a reply of manage.lua to the admin API's JSON for a sale.
Json describe(std::string_view sale, RedisValue reply) {
  const SaleState state = SaleState::parse(reply[0]);
  // A sale of format 1 has no count of its own.
  const std::int64_t delivered = parse_integer(reply[4][3].text()).value_or(reply[2].integer() - reply[3].integer());
  return {{"id", sale},
          {"version", reply[5].text()},
          {"delivered", state.has_webhook ? delivered : 0},
          {"state", name_of(state.phase)},
          {"total", state.total},
          {"available", state.available()},
          {"held", state.held},
          {"confirmed", state.confirmed},
          {"refunded", state.refunded},
          {"items", describe_items(state)},
          {"per_user", state.per_user},
          {"hold_seconds", state.hold_seconds},
          {"starts_at", unless_zero(state.starts_at)},
          {"ends_at", unless_zero(state.ends_at)},
          {"paused", state.paused},
          {"min_replicas", state.min_replicas},
          {"orders", reply[2].integer()},
          {"undelivered", state.has_webhook ? reply[3].integer() : 0},
          {"notify_url", unless_empty(reply[4][0])},
          {"notify_error", state.has_webhook ? unless_empty(reply[4][2]) : Json{}}};
}

std::string new_secret() { return "whsec_" + to_base64(random_bytes(32)); }

std::string in_whsec_form(std::string_view secret) { return "whsec_" + to_base64(signing_key(secret).value_or("")); }

// Converts the request's fields to the name and value pairs of manage.lua. A null field restores its default.
RedisWords read_settings(const Fields& fields) {
  struct NumericField {
    const char* name;
    std::int64_t min, max, default_value;
  };
  constexpr NumericField numbers[] = {
      {"per_user", 1, largest_total, 1}, {"hold_seconds", 0, 30 * 86'400, 300}, {"min_replicas", 0, most_replicas, 0}};
  fields.refuse_all_but({"total", "items", "per_user", "hold_seconds", "starts_at", "ends_at", "paused", "min_replicas",
                         "notify_url", "notify_secret"});
  RedisWords words;
  if (const auto total = fields.integer("total", 0, largest_total)) words.add("total").add(*total);
  if (fields.find("total") && fields.find("items")) throw BadInput{"give either total or items"};
  if (const Json* items = fields.find("items")) words.add("items").add(read_item_changes(*items));
  if (fields.mentions("per_user")) words.add("has_cap").add(fields.find("per_user") ? 1 : 0);
  for (const auto& [name, min, max, default_value] : numbers) {
    if (fields.mentions(name)) words.add(name).add(fields.integer(name, min, max).value_or(default_value));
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

Task<Verdict> list(SaleService& service, AdminCall& call) {
  const std::int64_t limit = query_integer(call.exchange, "limit", 1, largest_page, 100);
  const std::string cursor = call.exchange.query("cursor").value_or("");
  const RedisResult listed = co_await service.store.list_sales(cursor, limit + 1);
  if (!listed.ok()) co_return call.exchange.fail(errors::redis_unavailable);
  const RedisValue ids = listed.value();
  const std::size_t count = std::min(ids.size(), static_cast<std::size_t>(limit));
  std::vector<Task<RedisResult>> readings;
  for (std::size_t i = 0; i < count; ++i) readings.push_back(service.store.read(ids[i].text()));
  Json sales = Json::array();
  for (std::size_t i = 0; i < count; ++i) {
    const RedisResult result = co_await readings[i];
    if (!result.ok()) co_return call.exchange.fail(errors::redis_unavailable);
    if (!error_in(result)) sales.push_back(describe(ids[i].text(), result.value()));
  }
  co_return call.exchange.respond_data(
      {{"sales", sales}, {"next_cursor", ids.size() > count ? Json(ids[count - 1].text()) : Json{}}});
}

Task<Verdict> read(SaleService& service, AdminCall& call) {
  const RedisResult result = co_await service.store.read(call.parameters[0]);
  const std::optional<Error> error = error_in(result);
  co_return error ? call.exchange.fail(*error)
                  : respond_versioned(call.exchange, describe(call.parameters[0], result.value()));
}

Task<Verdict> read_secret(SaleService& service, AdminCall& call) {
  const RedisResult result = co_await service.store.read(call.parameters[0]);
  const std::optional<Error> error = error_in(result);
  co_return error ? call.exchange.fail(*error)
                  : call.exchange.respond_data({{"notify_secret", in_whsec_form(result.value()[4][1].text())}});
}

Task<Verdict> put(SaleService& service, AdminCall& call) {
  const std::string_view sale = call.parameters[0];
  if (sale.size() > longest_sale_id || !is_utf8(sale)) throw BadInput{"a sale's id must be UTF-8 of at most 128 bytes"};
  const Json given = read_fields(call.exchange);
  const Fields fields{given};
  RedisWords arguments;
  arguments.add(to_hex(random_bytes(8))).add(new_secret()).add_all(read_settings(fields));
  // Buyers could not find a sale by such an id, so only one that exists already may have it.
  const bool is_padded = trim(sale) != sale;
  std::string_view version = wanted_version(call.exchange);
  if (version.empty() && call.exchange.request.headers.find("If-None-Match") == "*") version = "-";
  const bool must_exist = !version.empty() && version != "-";
  if (is_padded && !must_exist) {
    const RedisResult found = co_await service.store.read(sale);
    if (error_in(found)) throw BadInput{"id must not start or end with a blank", "bad_id"};
  }
  if (!version.empty()) arguments.add("if_match").add(version);

  if (const std::int64_t wanted = fields.integer("min_replicas", 0, most_replicas).value_or(0); wanted > 0) {
    const std::optional<std::int64_t> replicas = co_await service.store.count_replicas(sale);
    if (replicas && *replicas < wanted)
      throw BadInput{
          fmt::format("min_replicas is more than the {} that this Redis has, so every claim would fail", *replicas),
          "too_few_replicas"};
  }

  // manage.lua also checks the time window, but by then a new sale would already be in the catalog.
  if (const auto end = fields.time("ends_at").value_or(0); end > 0 && end <= fields.time("starts_at").value_or(0))
    co_return call.exchange.fail(refusal_named("bad_window"));
  if (fields.mentions("notify_url")) service.deliveries.mark_in_use(sale);
  if (!must_exist && (fields.find("total") || fields.find("items"))) {
    // The catalog entry is written first, so that no sale exists without being scheduled for delivery.
    const RedisResult listed = co_await service.store.change_catalog(SaleStore::CatalogAction::add, sale, max_sales);
    if (!listed.ok() || listed.value().integer() == 0)
      co_return call.exchange.fail(listed.ok() ? too_many_sales : *error_in(listed));
  }
  Durability durability{.adds_data = false};
  const RedisResult result = co_await service.store.put(sale, arguments, durability);
  if (const std::optional<Error> error = error_in(result)) co_return call.exchange.fail(*error);
  if (!durability.is_met) co_return call.exchange.fail(outcome_unknown);
  service.deliveries.poll_now(sale);
  co_return respond_versioned(call.exchange, describe(sale, result.value()));
}

Task<Verdict> remove(SaleService& service, AdminCall& call) {
  const std::string_view sale = call.parameters[0];
  const bool force = query_flag(call.exchange, "force", false);
  const RedisResult result = co_await service.store.remove(sale, force);
  const std::optional<Error> error = error_in(result);
  if (!error || error->status == 404) co_await service.store.change_catalog(SaleStore::CatalogAction::remove, sale, 0);
  co_return error ? call.exchange.fail(*error) : call.exchange.respond_data({{"id", sale}, {"deleted", true}});
}

}  // namespace

std::vector<AdminRoute> sale_routes(const std::function<SaleService*(const Exchange&)>& service_for) {
  const auto with_service = [service_for](Task<Verdict> (*run)(SaleService&, AdminCall&)) {
    return [service_for, run](AdminCall& call) -> Step {
      SaleService* service = service_for(call.exchange);
      return service ? Step{run(*service, call)} : Step{call.exchange.fail(not_configured)};
    };
  };
  const ApiField limit{"limit", "integer", "Up to 1000"};
  const ApiField cursor{"cursor", "string", "An earlier page's next_cursor"};
  const std::vector<ApiField> settings{{"total", "integer", "All the stock, with what is held and confirmed"},
                                       {"items", "object", "In place of total: each item's total and per_user"},
                                       {"per_user", "integer", ""},
                                       {"hold_seconds", "integer", "0 confirms at once"},
                                       {"starts_at", "string", "RFC 3339 or Unix seconds"},
                                       {"ends_at", "string", "RFC 3339 or Unix seconds"},
                                       {"paused", "boolean", ""},
                                       {"min_replicas", "integer", "The fewest that must have a win before it is told"},
                                       {"notify_url", "string", "Where orders are posted"},
                                       {"notify_secret", "string", "What signs them"}};
  return {
      {"GET", "sales", {"listSales", "A page of sales, by id", {limit, cursor}}, with_service(list)},
      {"GET", "sales/{id}", {"readSale", "A sale and its ledger"}, with_service(read)},
      {"PUT",
       "sales/{id}",
       {"putSale", "Create a sale, or change the fields that are given", {}, settings},
       with_service(put)},
      {"DELETE",
       "sales/{id}",
       {"deleteSale",
        "Delete a sale with its holds and orders",
        {{"force", "boolean", "Even if some are undelivered"}}},
       with_service(remove)},
      {"GET",
       "sales/{id}/orders",
       {"listOrders",
        "Confirmed orders, the oldest first",
        {limit,
         cursor,
         {"state", "string", "uncertain or refunded"},
         {"format", "string", "json, or csv for all of them"}}},
       with_service(list_orders)},
      {"POST",
       "sales/{id}/orders/{token}/refund",
       {"refundOrder", "Return an order's stock"},
       with_service(refund_order)},
      {"POST",
       "sales/{id}/orders/{token}/confirm",
       {"confirmOrder", "Clear an order's uncertain mark"},
       with_service(confirm_order)},
      {"GET",
       "sales/{id}/notify-secret",
       {"readNotifySecret", "What signs the sale's orders"},
       with_service(read_secret),
       false,
       true},
  };
}

}  // namespace sluice::features::seckill
