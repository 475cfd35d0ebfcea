#include "features/rate_limit/record_ids.hpp"

#include "features/rate_limit/key_scan.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {
namespace {

constexpr std::string_view hidden_mark = "sha256:";
constexpr std::size_t keys_at_once = 1000;
constexpr int most_steps = 1000;

std::string_view name_in(const ZoneStorage& storage, std::string_view key) {
  if (!storage.redis_limits) return key;
  key.remove_prefix(key.rfind('{') + 1);
  return key.substr(0, key.size() - 1);
}

// A hidden id cannot be turned back into its key, so it is compared with the keys that a list could have shown.
Task<std::optional<std::string>> find_hidden(const ZoneStorage& storage, const std::string& id, Exchange& exchange) {
  for (const ZoneTotals::RefusedKey& refused : storage.zone.totals->most_refused()) {
    if (record_id(storage, refused.storage_key) == id) co_return refused.storage_key;
  }
  if (!storage.redis_limits) {
    for (const KeyExceptions& key : storage.local->exceptions("", keys_at_once * most_steps, unix_time<Duration>())) {
      if (record_id(storage, key.name) == id) co_return key.name;
    }
    co_return std::nullopt;
  }
  Redis& redis = exchange.local(*storage.redis_limits).store.redis();
  const std::string prefix = redis.prefix() + storage.key_prefix;
  KeyScan scan{redis, prefix, ""};
  for (int step = 0; !scan.ended() && step < most_steps; ++step) {
    const std::optional<std::vector<std::string>> keys = co_await scan.next(keys_at_once);
    if (!keys) break;
    for (const std::string& key : *keys) {
      if (record_id(storage, key) == id) co_return key;
    }
  }
  co_return std::nullopt;
}

}  // namespace

std::string shown_record(const ZoneStorage& storage, std::string_view storage_key) {
  return storage.zone.shown_key(name_in(storage, storage_key));
}

std::string record_id(const ZoneStorage& storage, std::string_view storage_key) {
  const std::string_view name = name_in(storage, storage_key);
  std::string shown = storage.zone.shown_key(name);
  return shown.starts_with(hidden_mark) && !name.starts_with('#') ? shown : to_base64(name);
}

Task<std::optional<std::string>> find_record(const ZoneStorage& storage, std::string id, Exchange& exchange) {
  if (id.starts_with(hidden_mark)) co_return co_await find_hidden(storage, id, exchange);
  std::optional<std::string> name = from_base64(id);
  if (!name || !storage.redis_limits) co_return name;
  if (name->find_first_of("{}") != std::string::npos) co_return std::nullopt;
  co_return exchange.local(*storage.redis_limits).store.redis().prefix() + storage.key_prefix + *name + '}';
}

}  // namespace sluice::features::rate_limit
