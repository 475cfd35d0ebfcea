#include "features/shortlink/link_store.hpp"

#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t max_insertions_per_call = 128;
constexpr int max_attempts_to_change = 16;
constexpr std::string_view tombstone = "retired";
constexpr std::string_view alias_mark = "alias 2 ";
constexpr Duration hit_lifetime{300'000};
// A miss is cached so briefly that creating a link needs no invalidation on other gateways.
constexpr Duration miss_lifetime{700};

const RedisScript& insert_script() {
  static const RedisScript script{
#include "features/shortlink/insert.lua.inc"
  };
  return script;
}

const RedisScript& change_script() {
  static const RedisScript script{
#include "features/shortlink/change.lua.inc"
  };
  return script;
}

const RedisScript& take_visit_script() {
  static const RedisScript script{
#include "features/shortlink/take_visit.lua.inc"
  };
  return script;
}

const RedisScript& retire_script() {
  static const RedisScript script{
#include "features/shortlink/retire.lua.inc"
  };
  return script;
}

const RedisScript& read_durably_script() {
  static const RedisScript script{
#include "features/shortlink/read_durably.lua.inc"
  };
  return script;
}

// Returns the link's score in the expiries. A link that is already expired when stored is scored from now, so that its
// statistics are kept for the full retention time.
std::int64_t expiry_score(const Link& link) {
  return link.expires_at == 0 ? 0 : std::max(link.expires_at, unix_time());
}

std::string insertion_record(const Link& link, std::int64_t clicks) {
  const std::string by_target = link.target_entry();
  std::string record;
  record.reserve(96 + 3 * link.stored_name.size());
  append_integer(record, expiry_score(link));
  append_integer(record += '\0', clicks);
  (record += '\0') += link.stored_name;
  (record += '\0') += link.index_entry();
  ((record += '\0') += static_cast<char>(by_target.size())) += by_target;
  return record;
}

LinkLookup parse_lookup(const RedisResult& result, std::string_view code) {
  if (!result.ok() || result.value().type() == RedisValue::Type::nil) return {result.ok()};
  if (result.value().text() == tombstone) return {.available = true, .is_retired = true};
  if (result.value().text().starts_with(alias_mark))
    return {.available = true, .alias_of = std::string{result.value().text().substr(alias_mark.size())}};
  std::optional<Link> link = Link::decode(code, result.value().text());
  if (!link) log(Level::error, "what Redis holds for the short code \"{}\" is not a link", code);
  return {link.has_value(), link ? std::make_shared<const Link>(std::move(*link)) : nullptr};
}

const RedisScript& insert_alias_script() {
  static const RedisScript script{
#include "features/shortlink/insert_alias.lua.inc"
  };
  return script;
}

std::string_view name_behind(const LinkLookup& alias) { return std::string_view{alias.alias_of}.substr(Link::id_size); }

// An alias must not lead to a later link that has taken its own link's name.
bool leads_to(const LinkLookup& alias, const LinkLookup& found) {
  return found.link && alias.alias_of.starts_with(found.link->id);
}

LinkLookup follow(LinkLookup alias, LinkLookup found) {
  alias.available = found.available;
  return leads_to(alias, found) ? std::move(found) : std::move(alias);
}

}  // namespace

LinkStore::LinkStore(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> cache)
    : redis_(std::move(redis)),
      cache_(std::move(cache)),
      keys_(redis_->prefix()),
      insertions_(loop, max_insertions_per_call, [this](int /*shard*/, const auto& all) { return insert_all(all); }) {}

Task<RedisResult> LinkStore::get(std::string_view code) {
  RedisWords command;
  command.add("GET").add(keys_.link(code));
  RedisResult result = co_await redis_->call(command, command[1]);
  co_return result;
}

const LinkLookup* LinkStore::find_cached(std::string_view code) {
  const auto* found = std::any_cast<LinkLookup>(cache_->find(code));
  if (!found || found->alias_of.empty()) return found;
  const LinkLookup alias = *found;
  found = std::any_cast<LinkLookup>(cache_->find(name_behind(alias)));
  return found && leads_to(alias, *found) ? found : nullptr;
}

bool LinkStore::was_unknown(std::string_view code) {
  const auto* known = std::any_cast<LinkLookup>(cache_->find_last_known(code));
  return known && known->is_unknown();
}

Task<LinkLookup> LinkStore::load(std::string_view code) {
  LinkLookup found = co_await load_record(code);
  if (found.alias_of.empty()) co_return found;
  LinkLookup behind = co_await load_record(name_behind(found));
  co_return follow(std::move(found), std::move(behind));
}

Task<LinkLookup> LinkStore::fetch(std::string_view code) {
  LinkLookup found = co_await fetch_record(code);
  if (found.alias_of.empty()) co_return found;
  LinkLookup behind = co_await fetch_record(name_behind(found));
  co_return follow(std::move(found), std::move(behind));
}

Task<LinkLookup> LinkStore::load_record(std::string_view code) {
  if (!is_link_name(code)) co_return LinkLookup{true};
  const RedisResult result = co_await get(code);
  co_return parse_lookup(result, code);
}

Task<RedisResult> LinkStore::write(const RedisScript& script, const RedisWords& keys, const RedisWords& arguments,
                                   bool adds_data) {
  Durability durability{.adds_data = adds_data};
  RedisResult result = co_await redis_->run_durably(script, keys, arguments, durability);
  if (!durability.is_met) co_return RedisResult{RedisResult::Outcome::unknown, "the write may yet be lost"};
  co_return result;
}

Task<LinkLookup> LinkStore::load_durably(std::string_view code) {
  if (!is_link_name(code)) co_return LinkLookup{true};
  const RedisWords keys{keys_.link(code)};
  const RedisWords none;
  const RedisResult result = co_await write(read_durably_script(), keys, none, false);
  co_return parse_lookup(result, code);
}

void LinkStore::add_to_cache(NearCache::Ticket ticket, std::string_view code, const LinkLookup& found,
                             Duration lifetime) {
  const Link* link = found.link.get();
  const std::size_t parts = link ? 1 + link->tags.size() + link->aliases.size() + 4 * link->rules.size() : 0;
  const std::size_t bytes = link ? sizeof(Link) + link->encode().size() + 128 * parts : found.alias_of.size();
  cache_->store(ticket, code, found, lifetime, sizeof(LinkLookup) + bytes);
}

Task<LinkLookup> LinkStore::fetch_record(std::string_view code) {
  const NearCache::Ticket ticket = cache_->ticket();
  const Instant requested_at = Clock::now();
  LinkLookup found = co_await load_record(code);
  if (!found.available) {
    const auto* known = std::any_cast<LinkLookup>(cache_->find_last_known(code));
    co_return known && (known->link || !known->alias_of.empty()) ? *known : found;
  }
  if (is_link_name(code))
    add_to_cache(ticket, code, found,
                 found.link || !found.alias_of.empty()
                     ? hit_lifetime
                     : miss_lifetime - std::chrono::ceil<Duration>(Clock::now() - requested_at));
  co_return found;
}

Task<std::optional<Usage>> LinkStore::usage(std::string_view code) {
  RedisWords command;
  command.add("HMGET").add(keys_.statistics(code)).add("clicks").add("bots").add("visits");
  const RedisResult result = co_await redis_->call(command, command[1]);
  if (!result.ok()) co_return std::nullopt;
  const auto count = [&result](std::size_t i) { return parse_integer(result.value()[i].text()).value_or(0); };
  co_return Usage{count(0), count(1), count(2)};
}

Task<LinkStore::Result> LinkStore::insert(const Link& link, std::int64_t clicks) {
  const std::size_t partition = Keys::partition_of(link.stored_name);
  Pending<Result> answer;
  insertions_.add(
      redis_->shard_of(keys_.index(partition)),
      {link.stored_name, partition, link.encode(), insertion_record(link, clicks), link.expires_at != 0, clicks != 0},
      answer);
  const Result result = co_await answer;
  co_return result;
}

Task<std::vector<LinkStore::Result>> LinkStore::insert_all(const std::vector<Insertion>& insertions) {
  RedisWords keys;
  RedisWords arguments;
  for (const Insertion& insertion : insertions) keys.add(keys_.link(insertion.name));
  std::array<std::size_t, Keys::partitions> index_positions{};
  std::string record;
  for (const Insertion& link : insertions) {
    std::size_t& index = index_positions[link.partition];
    if (index == 0) index = keys.add(keys_.index(link.partition)).add(keys_.targets(link.partition)).size() - 1;
    const std::size_t expiries = link.expires ? keys.add(keys_.expiries(link.partition)).size() : 0;
    const std::size_t statistics = link.has_clicks ? keys.add(keys_.statistics(link.name)).size() : 0;
    record.clear();
    for (const std::size_t key_index : {index, index + 1, expiries, statistics})
      (record += static_cast<char>(key_index)) += static_cast<char>(key_index >> 8);
    arguments.add(link.value).add(record += link.record);
  }
  const RedisResult result = co_await write(insert_script(), keys, arguments, true);
  const std::string_view stored = result.ok() ? result.value().text() : "";
  std::vector<Result> results(insertions.size(), Result::unavailable);
  for (std::size_t i = 0; i < std::min(stored.size(), results.size()); ++i) {
    results[i] = stored[i] == '1' ? Result::done : Result::refused;
    if (stored[i] == '1') cache_->invalidate_here(insertions[i].name);
  }
  co_return results;
}

Task<LinkStore::Result> LinkStore::insert_alias(std::string_view name, const Link& link) {
  const RedisWords keys{keys_.link(name)};
  const RedisWords arguments{std::string{alias_mark} + link.id + link.stored_name};
  const RedisResult result = co_await write(insert_alias_script(), keys, arguments, true);
  cache_->invalidate_here(name);
  co_return !result.ok() ? Result::unavailable : result.value().integer() == 1 ? Result::done : Result::refused;
}

Task<> LinkStore::withdraw_alias(std::string_view name, const Link& link) {
  const LinkLookup found = co_await load(name);
  if (!found.available || (found.link && std::ranges::count(found.link->aliases, name) > 0)) co_return;
  const RedisWords keys = keys_to_change(name);
  const RedisWords arguments{name, "", std::string{alias_mark} + link.id + link.stored_name, ""};
  co_await write(change_script(), keys, arguments, false);
  co_await cache_->invalidate(name);
}

RedisWords LinkStore::keys_to_change(std::string_view code) const {
  const std::size_t partition = Keys::partition_of(code);
  RedisWords keys;
  keys.add(keys_.link(code)).add(keys_.statistics(code)).add(keys_.visits(code));
  keys.add(keys_.index(partition)).add(keys_.targets(partition)).add(keys_.expiries(partition));
  return keys;
}

Task<LinkStore::Result> LinkStore::retire(std::string_view code, std::int64_t since) {
  const RedisResult read = co_await get(code);
  const LinkLookup found = parse_lookup(read, code);
  if (!found.link) co_return found.available ? Result::missing : Result::unavailable;
  if (!found.link->fallback_url.empty()) {
    // A change that changes nothing starts the time for which an expired link is kept afresh.
    const Change keep = [](Link& /*link*/) { return true; };
    co_await change(code, keep);
    co_return Result::refused;
  }
  const RedisWords keys = keys_to_change(code);
  RedisWords arguments{code, found.link->index_entry(), read.value().text(), found.link->target_entry()};
  arguments.add(since).add(tombstone);
  const RedisResult result = co_await redis_->run(retire_script(), keys, arguments);
  if (result.value().integer() == 0) co_return result.ok() ? Result::refused : Result::unavailable;
  co_await cache_->invalidate(code);
  co_return Result::done;
}

Task<LinkStore::Result> LinkStore::free_name(std::string_view code) {
  const LinkLookup found = co_await load(code);
  if (!found.available) co_return Result::unavailable;
  if (!found.is_retired && found.alias_of.empty()) co_return Result::missing;
  const RedisWords keys = keys_to_change(code);
  const RedisWords arguments{code, "",
                             found.is_retired ? std::string{tombstone} : std::string{alias_mark} + found.alias_of, ""};
  const RedisResult result = co_await write(change_script(), keys, arguments, false);
  const bool is_announced = co_await cache_->invalidate(code);
  co_return !result.ok() || !is_announced ? Result::unavailable
  : result.value().integer() == 1         ? Result::done
                                          : Result::missing;
}

Task<LinkStore::Result> LinkStore::change(std::string_view code, const Change& change) {
  if (!is_link_name(code)) co_return Result::missing;
  const RedisWords keys = keys_to_change(code);
  for (int attempt = 0; attempt < max_attempts_to_change; ++attempt) {
    const RedisResult read = co_await get(code);
    const LinkLookup found = parse_lookup(read, code);
    if (!found.available) co_return Result::unavailable;
    // The caches are invalidated even if the link is missing, because an earlier attempt may have deleted the link
    // without invalidating them.
    Result outcome = Result::missing;
    if (found.link) {
      Link link = *found.link;
      RedisWords arguments;
      arguments.add(code).add(link.index_entry()).add(read.value().text()).add(link.target_entry());
      if (change(link)) arguments.add(link.encode()).add(link.target_entry()).add(expiry_score(link));
      const RedisResult written = co_await write(change_script(), keys, arguments, false);
      if (written.ok() && written.value().integer() == 0) continue;
      outcome = written.ok() ? Result::done : Result::unavailable;
    }
    const bool announced = co_await cache_->invalidate(code);
    co_return announced ? outcome : Result::unavailable;
  }
  co_return Result::refused;
}

Task<LinkStore::Result> LinkStore::use_visit(std::shared_ptr<const Link> link, bool take) {
  // The link may have come from the cache, so it is cached as used up only if that cache entry is still current.
  const LinkLookup* current = find_cached(link->stored_name);
  const bool is_current = current && current->link == link;
  const NearCache::Ticket ticket = cache_->ticket();
  RedisWords keys;
  keys.add(keys_.link(link->stored_name)).add(keys_.statistics(link->stored_name));
  RedisWords arguments;
  arguments.add(link->id).add(take ? 1 : 0);
  Durability durability{.adds_data = false};
  durability.min_replicas = [take](RedisValue reply) {
    return take && reply.integer() > 0 ? std::optional<std::int64_t>{0} : std::nullopt;
  };
  const RedisResult result = co_await redis_->run_durably(take_visit_script(), keys, arguments, durability);
  if (!result.ok() || !durability.is_met) co_return Result::unavailable;
  if (result.value().integer() != 0) co_return result.value().integer() > 0 ? Result::done : Result::missing;
  if (is_current) add_to_cache(ticket, link->stored_name, {true, link, true}, hit_lifetime);
  co_return Result::refused;
}

}  // namespace sluice::features::shortlink
