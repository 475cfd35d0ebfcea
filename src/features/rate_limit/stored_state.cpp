#include "features/rate_limit/stored_state.hpp"

#include <algorithm>

#include <boost/endian/conversion.hpp>
#include <nlohmann/json.hpp>

#include "features/rate_limit/charge.hpp"
#include "features/rate_limit/key_scan.hpp"
#include "features/rate_limit/record_ids.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::rate_limit {
namespace {

using Json = nlohmann::json;

constexpr int most_steps = 300;
constexpr std::int64_t largest_page = 1000;

// These are positions among the numbers that actions.lua describes.
enum Number : std::size_t { override_ends = 3, override_limit, ban_ends = 7, limit, burst, window, algorithm };

std::int64_t number_in(std::string_view state, Number position) {
  if (state.size() < (position + 1) * sizeof(double)) return 0;
  const auto* bytes = reinterpret_cast<const unsigned char*>(state.data()) + position * sizeof(double);
  return static_cast<std::int64_t>(
      boost::endian::endian_load<double, sizeof(double), boost::endian::order::little>(bytes));
}

RedisWords command_to_read(const Zone& zone, std::string_view key) {
  const bool is_hash =
      zone.policy.algorithm == Algorithm::sliding_log || zone.policy.algorithm == Algorithm::concurrency;
  return is_hash ? RedisWords{"HGET", key, "state"} : RedisWords{"GET", key};
}

void describe(const ZoneStorage& storage, const KeyExceptions& key, Json& list) {
  const std::int64_t now = unix_time<Duration>();
  const auto add = [&](std::string_view kind, std::int64_t allowed, std::int64_t ends_ms) {
    if (ends_ms > now)
      list.push_back({{"key", shown_record(storage, key.name)},
                      {"record", record_id(storage, key.name)},
                      {"kind", kind},
                      {"limit", allowed},
                      {"expires_at", whole_seconds(ends_ms)}});
  };
  add(key.override_limit == 0 ? "block" : "override", key.override_limit, key.override_ends_ms);
  add("ban", 0, key.ban_ends_ms);
}

Verdict list_local_overrides(const ZoneStorage& storage, std::size_t most, Exchange& exchange) {
  const std::vector<KeyExceptions> keys =
      storage.local->exceptions(exchange.query("cursor").value_or(""), most, unix_time<Duration>());
  Json list = Json::array();
  for (const KeyExceptions& key : keys) describe(storage, key, list);
  return exchange.respond_data(
      {{"overrides", list}, {"next_cursor", keys.size() == most ? Json(keys.back().name) : Json{}}});
}

}  // namespace

Task<std::optional<Policy>> latest_policy(const ZoneStorage& storage, std::string_view key, Exchange& exchange) {
  Policy policy = storage.zone.policy;
  if (!policy.is_variable) co_return policy;
  if (!storage.redis_limits) co_return storage.local->latest_policy(key).value_or(policy);
  const RedisWords command = command_to_read(storage.zone, key);
  const RedisResult result = co_await exchange.local(*storage.redis_limits).store.redis().call(command, key);
  if (!result.ok()) co_return std::nullopt;
  const std::string_view state = result.value().text();
  if (number_in(state, algorithm) == 0) co_return policy;
  policy.algorithm = static_cast<Algorithm>(number_in(state, algorithm));
  policy.limit = number_in(state, limit);
  policy.burst = number_in(state, burst);
  policy.window_ms = number_in(state, window);
  policy.is_unlimited = policy.limit == largest_amount;
  co_return policy;
}

Task<Verdict> list_overrides(const ZoneStorage& storage, Exchange& exchange) {
  const auto most = static_cast<std::size_t>(query_integer(exchange, "limit", 1, largest_page, largest_page));
  if (!storage.redis_limits) co_return list_local_overrides(storage, most, exchange);

  Redis& redis = exchange.local(*storage.redis_limits).store.redis();
  const std::string prefix = redis.prefix() + storage.key_prefix;
  KeyScan scan{redis, prefix, exchange.query("cursor").value_or("")};
  Json list = Json::array();
  for (int step = 0; !scan.ended() && list.size() < most && step < most_steps; ++step) {
    const std::optional<std::vector<std::string>> keys = co_await scan.next(most - list.size());
    if (!keys) co_return exchange.fail(errors::redis_unavailable);
    std::vector<RedisWords> commands;
    commands.reserve(keys->size());
    std::vector<Task<RedisResult>> calls;
    for (const std::string& key : *keys)
      calls.push_back(redis.call(commands.emplace_back(command_to_read(storage.zone, key)), key));
    for (std::size_t i = 0; i < calls.size(); ++i) {
      const RedisResult result = co_await calls[i];
      if (!result.ok()) co_return exchange.fail(errors::redis_unavailable);
      const std::string_view state = result.value().text();
      describe(
          storage,
          {(*keys)[i], number_in(state, override_limit), number_in(state, override_ends), number_in(state, ban_ends)},
          list);
    }
  }
  co_return exchange.respond_data(
      {{"overrides", list}, {"next_cursor", scan.ended() ? Json{} : Json(scan.position())}});
}

}  // namespace sluice::features::rate_limit
