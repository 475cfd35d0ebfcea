#include "features/consumers/admin_routes.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::consumers {
namespace {

using Json = nlohmann::json;
using Found = ConsumerStore::Found;

constexpr std::size_t most_keys = 32;
constexpr Error no_consumer{404, "consumer_not_found", "no consumer has this name"};

Json fields_of(const Exchange& exchange) {
  return trim(exchange.body.text().value_or("")).empty() ? Json::object() : read_fields(exchange);
}

Verdict fail_to_change(const ConsumerStore& store, Exchange& exchange) {
  return exchange.fail(errors::redis_unavailable.saying(store.failure()));
}

Task<Verdict> list(ConsumerStore& store, AdminCall& call) {
  Exchange& exchange = call.exchange;
  const Task<std::optional<ConsumerStore::Page>> listing =
      store.list(exchange.query("prefix").value_or(""), exchange.query("cursor").value_or(""),
                 query_integer(exchange, "limit", 1, 1000, 100));
  const std::optional<ConsumerStore::Page> page = co_await listing;
  if (!page) co_return exchange.fail(errors::redis_unavailable);
  Json described = Json::array();
  for (const Consumer& consumer : page->consumers) described.push_back(consumer.described());
  const bool has_more = page->has_more && !page->consumers.empty();
  co_return exchange.respond_data({{"consumers", described},
                                   {"total", page->total},
                                   {"next_cursor", has_more ? Json(page->consumers.back().name) : Json{}}});
}

Task<Verdict> read(ConsumerStore& store, AdminCall& call) {
  const Task<std::optional<Found>> finding = store.find(std::string{call.parameters[0]});
  const std::optional<Found> found = co_await finding;
  if (!found) co_return call.exchange.fail(errors::redis_unavailable);
  co_return *found ? call.exchange.respond_data((*found)->described()) : call.exchange.fail(no_consumer);
}

Task<Verdict> put(ConsumerStore& store, AdminCall& call) {
  const std::string name{call.parameters[0]};
  check_name(name);
  const Json changes = fields_of(call.exchange);
  const bool must_be_new = call.exchange.request.headers.find("If-None-Match") == "*";
  const bool must_exist = call.exchange.request.headers.find("If-Match") == "*";
  bool existed = false;
  const Task<std::optional<Found>> changing = store.change(name, [&](Found& consumer) {
    existed = consumer.has_value();
    if (!existed && must_exist) return;
    if (!existed) consumer = Consumer{.name = name, .created_at = unix_time()};
    if (!existed || !must_be_new) consumer->apply(changes);
  });
  const std::optional<Found> stored = co_await changing;
  if (!stored) co_return fail_to_change(store, call.exchange);
  if (!*stored) co_return call.exchange.fail({412, no_consumer.label, no_consumer.message});
  if (existed && must_be_new)
    co_return call.exchange.fail({412, "consumer_exists", "a consumer has this name already"});
  co_return call.exchange.respond_data((*stored)->described());
}

Task<Verdict> remove(ConsumerStore& store, AdminCall& call) {
  bool existed = false;
  const Task<std::optional<Found>> changing =
      store.change(std::string{call.parameters[0]},
                   [&existed](Found& consumer) { existed = std::exchange(consumer, std::nullopt).has_value(); });
  const std::optional<Found> stored = co_await changing;
  if (!stored) co_return fail_to_change(store, call.exchange);
  co_return existed ? call.exchange.respond_data({{"deleted", call.parameters[0]}}) : call.exchange.fail(no_consumer);
}

Task<Verdict> issue_key(ConsumerStore& store, AdminCall& call) {
  Exchange& exchange = call.exchange;
  const Json given = fields_of(exchange);
  const Fields fields{given};
  fields.refuse_all_but({"expires_at"});
  const std::int64_t now = unix_time();
  const std::optional<std::int64_t> expires_at = fields.time("expires_at");
  if (expires_at && *expires_at <= now) throw BadInput{"expires_at must be in the future"};

  const std::string name{call.parameters[0]};
  const std::optional<std::string> secret = co_await store.secret(partition_of(name), true);
  if (!secret) co_return exchange.fail(errors::redis_unavailable);
  const std::string text = ApiKey::make(partition_of(name), *secret);
  const ApiKey key = *ApiKey::parse(text);
  const Task<std::optional<Found>> changing = store.change(name, [&](Found& consumer) {
    if (!consumer) return;
    if (consumer->keys.size() >= most_keys)
      std::erase_if(consumer->keys,
                    [now](const IssuedKey& old) { return old.expires_at != 0 && old.expires_at <= now; });
    if (consumer->keys.size() >= most_keys)
      throw BadInput{"a consumer may have at most 32 keys; revoke one first", "too_many_keys"};
    consumer->keys.push_back({std::string{key.id()}, key.digest(), now, expires_at.value_or(0)});
  });
  const std::optional<Found> stored = co_await changing;
  if (!stored) co_return fail_to_change(store, exchange);
  if (!*stored) co_return exchange.fail(no_consumer);
  co_return exchange.respond_data(
      {{"id", key.id()}, {"key", text}, {"created_at", now}, {"expires_at", unless_zero(expires_at.value_or(0))}});
}

Task<Verdict> revoke_key(ConsumerStore& store, AdminCall& call) {
  const std::string_view id = call.parameters[1];
  bool existed = false;
  const Task<std::optional<Found>> changing = store.change(std::string{call.parameters[0]}, [&](Found& consumer) {
    existed = consumer && std::erase_if(consumer->keys, [id](const IssuedKey& key) { return key.id == id; }) > 0;
  });
  const std::optional<Found> stored = co_await changing;
  if (!stored) co_return fail_to_change(store, call.exchange);
  if (!*stored) co_return call.exchange.fail(no_consumer);
  co_return existed ? call.exchange.respond_data({{"revoked", id}})
                    : call.exchange.fail({404, "key_not_found", "the consumer has no key with this id"});
}

}  // namespace

std::vector<AdminRoute> consumer_routes(const std::optional<PerWorker<KeyChecker>>& checker) {
  const auto with_store = [&checker](Task<Verdict> (*handle)(ConsumerStore&, AdminCall&)) {
    return [&checker, handle](AdminCall& call) -> Step {
      if (!checker) return call.exchange.fail({404, "consumers_not_configured", "no location has auth_consumer on"});
      return handle(call.exchange.local(*checker).store(), call);
    };
  };
  const std::vector<ApiField> page{{"prefix", "string", "Only names that start so"},
                                   {"limit", "integer", "100 by default"},
                                   {"cursor", "string", "An earlier page's next_cursor"}};
  const std::vector<ApiField> settings{
      {"plan", "string", ""}, {"meta", "object", "Replaces all of the metadata"}, {"disabled", "boolean", ""}};
  const std::vector<ApiField> expiry{{"expires_at", "string", "Unix seconds or RFC 3339"}};
  return {{"GET", "consumers", {"listConsumers", "Consumers by name", page}, with_store(list)},
          {"GET", "consumers/{name}", {"readConsumer", "One consumer, with the ids of its keys"}, with_store(read)},
          {"PUT",
           "consumers/{name}",
           {"putConsumer", "Create a consumer, or change what is given", {}, settings},
           with_store(put)},
          {"DELETE", "consumers/{name}", {"deleteConsumer", "Delete a consumer and its keys"}, with_store(remove)},
          {"POST",
           "consumers/{name}/keys",
           {"issueKey", "Issue a key, which is shown only this once", {}, expiry},
           with_store(issue_key)},
          {"DELETE", "consumers/{name}/keys/{id}", {"revokeKey", "Revoke a key"}, with_store(revoke_key)}};
}

}  // namespace sluice::features::consumers
