#include "features/consumers/consumer_store.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

#include <fmt/core.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice::features::consumers {
namespace {

constexpr int most_tries = 100;

const RedisScript& change_script() {
  static const RedisScript script{
#include "features/consumers/change.lua.inc"
  };
  return script;
}

const RedisScript& find_owner_script() {
  static const RedisScript script{
#include "features/consumers/find_owner.lua.inc"
  };
  return script;
}

const RedisScript& ensure_secret_script() {
  static const RedisScript script{
#include "features/consumers/ensure_secret.lua.inc"
  };
  return script;
}

// The ids of the keys that a change affects, and whether each stays.
std::map<std::string, bool> key_ids(const ConsumerStore::Found& before, const ConsumerStore::Found& after) {
  std::map<std::string, bool> ids;
  for (const ConsumerStore::Found* version : {&before, &after}) {
    if (!*version) continue;
    for (const IssuedKey& key : (*version)->keys) ids[key.id] = version == &after;
  }
  const auto settings = [](const Consumer& consumer) {
    return std::tie(consumer.plan, consumer.meta, consumer.disabled);
  };
  if (!before || !after || settings(*before) != settings(*after)) return ids;
  for (const IssuedKey& key : before->keys) {
    if (ids[key.id]) ids.erase(key.id);
  }
  return ids;
}

}  // namespace

std::string ConsumerStore::key(std::size_t partition, std::string_view rest) const {
  return fmt::format("{}consumer:1:{{consumers-{}}}:{}", redis_->prefix(), partition, rest);
}

RedisWords ConsumerStore::keys(std::size_t partition) const {
  return {key(partition, "records"), key(partition, "names"), key(partition, "owners")};
}

Task<std::optional<ConsumerStore::Found>> ConsumerStore::find(std::string name) {
  const RedisWords command{"HGET", key(partition_of(name), "records"), name};
  const RedisResult result = co_await redis_->call(command, command[1]);
  if (!result.ok()) co_return std::nullopt;
  co_return std::make_optional(result.value().text().empty() ? Found{} : Consumer::parse(name, result.value().text()));
}

Task<std::optional<ConsumerStore::Found>> ConsumerStore::find_owner(std::size_t partition, std::string key_id) {
  const RedisWords script_keys = keys(partition);
  const RedisWords arguments{key_id};
  const RedisResult result = co_await redis_->run(find_owner_script(), script_keys, arguments);
  if (!result.ok()) co_return std::nullopt;
  co_return std::make_optional(
      result.value().size() < 2 ? Found{} : Consumer::parse(result.value()[0].text(), result.value()[1].text()));
}

Task<bool> ConsumerStore::list_partition(std::size_t partition, std::string from, std::string to, std::size_t most,
                                         std::vector<std::string>& names, std::int64_t& total) {
  const RedisWords range{"ZRANGEBYLEX", key(partition, "names"), from, to, "LIMIT", "0", std::to_string(most)};
  const RedisWords count{"ZCARD", range[1]};
  const Task<RedisResult> counting = redis_->call(count, range[1]);
  const RedisResult found = co_await redis_->call(range, range[1]);
  const RedisResult counted = co_await counting;
  for (std::size_t i = 0; i < found.value().size(); ++i) names.emplace_back(found.value()[i].text());
  total += counted.value().integer();
  co_return found.ok() && counted.ok();
}

Task<std::optional<ConsumerStore::Page>> ConsumerStore::list(std::string prefix, std::string after, std::size_t most) {
  Page page;
  std::vector<std::string> names;
  std::vector<Task<bool>> listings;
  // No UTF-8 text has the byte 0xff.
  for (std::size_t partition = 0; partition < partitions; ++partition)
    listings.push_back(list_partition(partition, after < prefix ? '[' + prefix : '(' + after, '(' + prefix + '\xff',
                                      most + 1, names, page.total));
  for (const Task<bool>& listing : listings) {
    const bool is_listed = co_await listing;
    if (!is_listed) co_return std::nullopt;
  }
  std::ranges::sort(names);
  page.has_more = names.size() > most;
  names.resize(std::min(most, names.size()));

  std::vector<Task<std::optional<Found>>> readings;
  readings.reserve(names.size());
  for (const std::string& name : names) readings.push_back(find(name));
  for (const Task<std::optional<Found>>& reading : readings) {
    std::optional<Found> found = co_await reading;
    if (!found) co_return std::nullopt;
    if (*found) page.consumers.push_back(std::move(**found));
  }
  co_return page;
}

Task<std::optional<ConsumerStore::Found>> ConsumerStore::change(std::string name, std::function<void(Found&)> edit) {
  const RedisWords script_keys = keys(partition_of(name));
  const RedisWords read{"HGET", script_keys[0], name};
  std::string_view failure = "the consumer is being changed by too many requests at once";
  for (int tries = 0; tries < most_tries; ++tries) {
    const RedisResult old = co_await redis_->call(read, read[1]);
    if (!old.ok()) {
      failure = "Redis is unavailable";
      break;
    }
    const Found before = Consumer::parse(name, old.value().text());
    Found after = before;
    edit(after);
    if (!after && old.value().text().empty()) co_return std::make_optional(Found{});

    const std::map<std::string, bool> ids = key_ids(before, after);
    RedisWords arguments{name, old.value().text(), after ? after->record() : "", near_->announcement("")[0]};
    for (const auto& [id, stays] : ids) arguments.add(id).add(stays ? "1" : "0").add(near_->announcement(id)[1]);
    Durability durability{.adds_data = after && (!before || after->keys.size() > before->keys.size())};
    const RedisResult result = co_await redis_->run_durably(change_script(), script_keys, arguments, durability);
    for (const auto& [id, stays] : ids) near_->invalidate_here(id);
    if (result.ok() && result.value().integer() == 0) continue;
    if (result.ok() && durability.is_met) co_return std::make_optional(std::move(after));
    failure = result.failure() == may_evict_failure ? may_evict_failure
              : result.nothing_ran()                ? "Redis is unavailable"
                                     : "Redis did not confirm the change, which may have been made; repeat it";
    break;
  }
  failure_ = failure;
  co_return std::nullopt;
}

Task<std::optional<std::string>> ConsumerStore::secret(std::size_t partition, bool creates) {
  const RedisWords read{"GET", key(partition, "secret")};
  RedisResult result = co_await redis_->call(read, read[1]);
  if (creates && result.ok() && result.value().text().empty()) {
    const RedisWords script_keys{read[1]};
    const RedisWords arguments{to_hex(random_bytes(32))};
    result = co_await redis_->run(ensure_secret_script(), script_keys, arguments);
  }
  co_return result.ok() ? std::optional{std::string{result.value().text()}} : std::nullopt;
}

}  // namespace sluice::features::consumers
