#include "features/seckill/books.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/seckill/refusals.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::seckill {
namespace {

// Only a claim is refused when Redis is full: what has been won can still be confirmed, given back and delivered.
RedisScript with_ledger(std::string_view script, std::string_view flags = " flags=allow-oom") {
  constexpr std::string_view ledger =
#include "features/seckill/ledger.lua.inc"
      ;
  return RedisScript{
      fmt::format("#!lua{}\nreturn (function(...)\n{}end)((function()\n{}end)())", flags, script, ledger)};
}

const RedisScript& script_for(Books::Script script) {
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

Standing Standing::of(RedisValue value) {
  const auto at = [value](std::size_t index) { return value[index].integer(); };
  const std::string_view state = value[0].text() == "open" ? "open" : refusal_named(value[0].text()).label;
  return {state, at(1), at(2) == 1, at(3),       at(4),  at(5),       at(6), at(7),
          at(8), at(9), at(10),     at(11) == 1, at(12), at(13) == 1, at(14)};
}

Duration Standing::lasts() const {
  Duration left = next_expiry > 0 ? Duration{std::max<std::int64_t>(next_expiry - now, 0)} : forever;
  for (const std::int64_t time : {starts_at * 1000, ends_at * 1000}) {
    if (time > now) left = std::min(left, Duration{time - now});
  }
  return left;
}

Order Order::of(RedisValue entry) {
  const RedisValue fields = entry[1];
  const std::string_view place = entry[0].text();
  return {std::string{place},
          std::string{fields[1].text()},
          std::string{fields[3].text()},
          parse_integer(fields[5].text()).value_or(0),
          parse_integer(place.substr(0, place.find('-'))).value_or(0) / 1000,
          fields[7].text() == "1"};
}

nlohmann::json Order::describe(std::string_view sale) const {
  return {{"id", token},           {"sale", sale},         {"user", user},
          {"token", token},        {"quantity", quantity}, {"confirmed_at", confirmed_at},
          {"uncertain", uncertain}};
}

std::optional<Error> fault_in(const RedisResult& result) {
  if (result.failure() == may_evict_failure) return errors::redis_unavailable.saying(may_evict_failure);
  if (!result.ok()) return errors::redis_unavailable;
  const std::string_view refusal = result.value()[1].text();
  return refusal.empty() ? std::nullopt : std::optional{refusal_named(refusal)};
}

Task<RedisResult> Books::read(std::string_view sale) {
  static const RedisWords reading{"read"};
  return run(Script::manage, sale, reading);
}

RedisWords Books::keys_of(std::string_view sale) const {
  static constexpr ByteSet unsafe_in_tag = ByteSet{}.with("{}%");
  std::string start = redis_->prefix() + "sale:1:{";
  append_percent_encoded(start, sale, unsafe_in_tag);
  RedisWords keys;
  for (const char* end : {"}:state", "}:holds", "}:orders", "}:winners"}) keys.add(start + end);
  return keys;
}

RedisWords Books::catalog_keys() const {
  return {redis_->prefix() + "sale:1:all:{sales}:ids", redis_->prefix() + "sale:1:all:{sales}:due"};
}

Task<RedisResult> Books::run(Script script, std::string_view sale, const RedisWords& arguments,
                             Durability* durability) {
  const RedisWords keys = keys_of(sale);
  RedisWords words = cache_->announcement(sale);
  words.add_all(arguments);
  const Task<RedisResult> call = durability ? redis_->run_durably(script_for(script), keys, words, *durability)
                                            : redis_->run(script_for(script), keys, words);
  RedisResult result = co_await call;
  if (result.ok() && Standing::of(result.value()[0]).was_announced) cache_->invalidate_here(sale);
  co_return result;
}

Task<RedisResult> Books::change_catalog(std::string_view action, std::string_view sale, std::int64_t number) {
  const RedisWords keys = catalog_keys();
  RedisWords arguments;
  arguments.add(action).add(sale).add(number);
  // A sale that the catalog has lost would never have its orders delivered.
  Durability durability;
  const Task<RedisResult> call = action == "add" ? redis_->run_durably(catalog_script(), keys, arguments, durability)
                                                 : redis_->run(catalog_script(), keys, arguments);
  RedisResult result = co_await call;
  if (!durability.is_met) co_return RedisResult{RedisResult::Outcome::unknown, "it may be lost"};
  co_return result;
}

Task<RedisResult> Books::list_sales(std::string_view after, std::int64_t count) {
  RedisWords command;
  command.add("ZRANGEBYLEX").add(catalog_keys()[0]).add(start_after(after)).add("+").add("LIMIT").add(0).add(count);
  RedisResult result = co_await redis_->call(command, command[1]);
  co_return result;
}

Task<RedisResult> Books::list_orders(std::string_view sale, std::string_view after, std::int64_t count) {
  RedisWords command;
  command.add("XRANGE").add(keys_of(sale)[2]).add(start_after(after)).add("+").add("COUNT").add(count);
  RedisResult result = co_await redis_->call(command, command[1]);
  co_return result;
}

}  // namespace sluice::features::seckill
