#include "features/seckill/sale_store.hpp"

#include <fmt/core.h>

#include "features/seckill/refusals.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::seckill {
namespace {

// Wraps a script so that it receives ledger.lua as its argument. When Redis is full, only claims are refused, so
// existing tokens can still be confirmed, cancelled and delivered.
RedisScript with_ledger(std::string_view script, std::string_view flags = " flags=allow-oom") {
  constexpr std::string_view ledger =
#include "features/seckill/ledger.lua.inc"
      ;
  return RedisScript{
      fmt::format("#!lua{}\nreturn (function(...)\n{}end)((function()\n{}end)())", flags, script, ledger)};
}

const RedisScript& script_for(SaleStore::Script script) {
  static const RedisScript scripts[] = {with_ledger(
#include "features/seckill/claim.lua.inc"
                                            , ""),
                                        with_ledger(
#include "features/seckill/settle.lua.inc"
                                            ),
                                        with_ledger(
#include "features/seckill/winners.lua.inc"
                                            ),
                                        with_ledger(
#include "features/seckill/manage.lua.inc"
                                            ),
                                        with_ledger(
#include "features/seckill/deliver.lua.inc"
                                            ),
                                        with_ledger(
#include "features/seckill/migrate.lua.inc"
                                            ),
                                        with_ledger(
#include "features/seckill/orders.lua.inc"
                                            )};
  return scripts[static_cast<int>(script)];
}

const RedisScript& catalog_script() {
  static const RedisScript script{
#include "features/seckill/catalog.lua.inc"
  };
  return script;
}

std::string start_after(std::string_view cursor) { return cursor.empty() ? "-" : '(' + std::string{cursor}; }

}  // namespace

std::optional<Error> error_in(const RedisResult& result) {
  if (result.failure() == may_evict_failure) return errors::redis_unavailable.saying(may_evict_failure);
  if (!result.ok()) return errors::redis_unavailable;
  const std::string_view refusal = result.value()[1].text();
  return refusal.empty() ? std::nullopt : std::optional{refusal_named(refusal)};
}

Task<RedisResult> SaleStore::read(std::string_view sale) {
  static const RedisWords reading{"read"};
  return run(Script::manage, sale, reading);
}

Task<RedisResult> SaleStore::put(std::string_view sale, const RedisWords& values, Durability& durability) {
  RedisWords arguments;
  arguments.add("put").add_all(values);
  RedisResult result = co_await run(Script::manage, sale, arguments, &durability);
  co_return result;
}

Task<RedisResult> SaleStore::remove(std::string_view sale, bool force) {
  static const RedisWords unforced{"delete"};
  static const RedisWords forced{"delete all"};
  return run(Script::manage, sale, force ? forced : unforced);
}

RedisWords SaleStore::keys_of(std::string_view sale) const {
  const std::string start = sale_key_start(redis_->prefix(), sale);
  RedisWords keys;
  for (const char* end : {"state", "holds", "orders", "winners", "places"}) keys.add(start + end);
  return keys;
}

RedisWords SaleStore::catalog_keys() const {
  const std::string start = redis_->prefix() + "sale:1:all:{sales}:";
  return {start + "ids", start + "due", start + "in_use"};
}

Task<RedisResult> SaleStore::run(Script script, std::string_view sale, const RedisWords& arguments,
                                 Durability* durability) {
  const RedisWords keys = keys_of(sale);
  RedisWords words = cache_->announcement(sale);
  words.add_all(arguments);
  const Task<RedisResult> call = durability ? redis_->run_durably(script_for(script), keys, words, *durability)
                                            : redis_->run(script_for(script), keys, words);
  RedisResult result = co_await call;
  if (result.ok() && SaleState::parse(result.value()[0]).was_invalidated) cache_->invalidate_here(sale);
  co_return result;
}

Task<RedisResult> SaleStore::change_catalog(CatalogAction action, std::string_view sale, std::int64_t number) {
  static constexpr std::string_view action_names[] = {"add", "remove", "put off", "take", "mark"};
  const RedisWords keys = catalog_keys();
  RedisWords arguments;
  arguments.add(action_names[static_cast<int>(action)]).add(sale).add(number);
  // An addition must be durable, because the orders of a sale that is missing from the catalog are never delivered.
  Durability durability;
  const Task<RedisResult> call = action == CatalogAction::add
                                     ? redis_->run_durably(catalog_script(), keys, arguments, durability)
                                     : redis_->run(catalog_script(), keys, arguments);
  RedisResult result = co_await call;
  if (!durability.is_met) co_return RedisResult{RedisResult::Outcome::unknown, "it may be lost"};
  co_return result;
}

Task<RedisResult> SaleStore::list_sales(std::string_view after, std::int64_t count) {
  RedisWords command;
  command.add("ZRANGEBYLEX").add(catalog_keys()[0]).add(start_after(after)).add("+").add("LIMIT").add(0).add(count);
  RedisResult result = co_await redis_->call(command, command[1]);
  co_return result;
}

Task<RedisResult> SaleStore::list_orders(std::string_view sale, std::string_view after, std::int64_t count,
                                         std::string_view state) {
  RedisWords arguments;
  arguments.add(start_after(after)).add(count).add(state);
  RedisResult result = co_await run(Script::orders, sale, arguments);
  co_return result;
}

Task<std::optional<std::int64_t>> SaleStore::count_replicas(std::string_view sale) {
  constexpr std::string_view name = "connected_slaves:";
  const RedisWords command{"INFO", "replication"};
  const RedisWords keys = keys_of(sale);
  const RedisResult result = co_await redis_->call(command, keys[0]);
  std::string_view text = result.value().text();
  if (text.find(name) == std::string_view::npos) co_return std::nullopt;
  text.remove_prefix(text.find(name) + name.size());
  co_return parse_integer(take_until(text, '\r'));
}

}  // namespace sluice::features::seckill
