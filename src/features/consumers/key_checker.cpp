#include "features/consumers/key_checker.hpp"

#include <algorithm>

#include <openssl/crypto.h>

#include "sluice/base/crypto.hpp"

namespace sluice::features::consumers {
namespace {

// Changes are announced, so this only bounds the effect of an edit that was made in Redis by hand.
constexpr Duration known_key_lifetime = std::chrono::hours{1};
constexpr Duration time_between_readings_of_no_secret{100};
constexpr Duration time_between_readings_of_a_secret{1000};
constexpr std::size_t most_batched_requests = 65'536;

const KnownKeyPtr& no_such_key() {
  static const KnownKeyPtr none = std::make_shared<const KnownKey>();
  return none;
}

// The cache is searched by the key's id, which is no secret.
KnownKeyPtr if_it_matches(const std::any* cached, const ApiKey& key) {
  const auto* known = std::any_cast<KnownKeyPtr>(cached);
  if (!known) return nullptr;
  return CRYPTO_memcmp((*known)->text.data(), key.text().data(), key.text().size()) == 0 ? *known : no_such_key();
}

std::size_t bytes_of(const KnownKey& known) {
  constexpr std::size_t bytes_per_entry = 100;
  std::size_t bytes = sizeof known + known.text.size() + bytes_per_entry;
  if (!known.owner) return bytes;
  for (const auto& [name, value] : known.owner->meta) bytes += name.size() + value.size() + bytes_per_entry;
  return bytes + known.owner->name.size() + known.owner->plan.size();
}

}  // namespace

KeyChecker::KeyChecker(Loop& loop, std::shared_ptr<Redis> redis, std::shared_ptr<NearCache> near)
    : loop_(loop),
      store_(std::move(redis), std::move(near)),
      owner_readings_(loop, most_batched_requests, [this](const std::string& key, const auto& requests) {
        return read_owner(key, requests.size());
      }) {}

KnownKeyPtr KeyChecker::find_known(const ApiKey& key) { return if_it_matches(store_.near().find(key.id()), key); }

KnownKeyPtr KeyChecker::find_last_known(const ApiKey& key) {
  const std::any shared = store_.near().find_for_outage(key.id());
  return if_it_matches(shared.has_value() ? &shared : store_.near().find_last_known(key.id()), key);
}

Task<KnownKeyPtr> KeyChecker::look_up(ApiKey key) {
  const std::optional<bool> is_signed = co_await is_genuine(key);
  if (is_signed == false) co_return no_such_key();
  KnownKeyPtr known;
  if (is_signed) {
    Pending<KnownKeyPtr> reading;
    owner_readings_.add(std::string{key.text()}, {}, reading);
    known = co_await reading;
  }
  co_return known ? known : find_last_known(key);
}

// A key that fails may have been signed with a secret that is new, so the secret is read again, but at a bounded rate.
Task<std::optional<bool>> KeyChecker::is_genuine(ApiKey key) {
  const std::size_t partition = key.partition();
  const Secret& secret = secrets_[partition];
  if (key.is_signed_with(secret.text)) co_return true;
  if (!secret.text.empty() && Clock::now() < secret.asked_at + time_between_readings_of_a_secret) co_return false;
  Pending<bool> reading;
  awaiting_secret_[partition].emplace_back(reading);
  if (awaiting_secret_[partition].size() == 1) secret_readings_.spawn(read_secret(partition));
  const bool is_read = co_await reading;
  if (!is_read && secret.text.empty()) co_return std::nullopt;
  co_return key.is_signed_with(secret.text);
}

// Only those who asked before the reading began are given its result.
Task<> KeyChecker::read_secret(std::size_t partition) {
  Secret& secret = secrets_[partition];
  co_await sleep_until(loop_, secret.asked_at + time_between_readings_of_no_secret);
  std::vector<Completion<bool>> waiters = std::exchange(awaiting_secret_[partition], {});
  secret.asked_at = Clock::now();
  const std::optional<std::string> text = co_await store_.secret(partition, false);
  if (text) secret.text = *text;
  for (Completion<bool>& waiter : waiters) waiter.complete(text.has_value());
}

Task<std::vector<KnownKeyPtr>> KeyChecker::read_owner(std::string key_text, std::size_t callers) {
  const ApiKey key = *ApiKey::parse(key_text);
  NearCache& near = store_.near();
  const NearCache::Ticket ticket = near.ticket();
  std::optional<ConsumerStore::Found> found = co_await store_.find_owner(key.partition(), std::string{key.id()});
  if (!found) co_return std::vector<KnownKeyPtr>(callers);

  const auto known = std::make_shared<KnownKey>(KnownKey{key_text});
  for (const IssuedKey& issued : *found ? std::exchange((*found)->keys, {}) : std::vector<IssuedKey>{}) {
    if (issued.id != key.id()) continue;
    // What is kept under a real key's id must be that key.
    if (!secrets_equal(issued.digest, key.digest())) co_return std::vector<KnownKeyPtr>(callers, no_such_key());
    known->expires_at = issued.expires_at;
    known->owner = *found;
  }
  near.store(ticket, key.id(), KnownKeyPtr{known}, known_key_lifetime, bytes_of(*known));
  // An answer that a change may have overtaken is not kept for an outage.
  if (near.find(key.id()) || near.ticket().epoch == ticket.epoch)
    near.keep_for_outage(key.id(), KnownKeyPtr{known}, bytes_of(*known));
  co_return std::vector<KnownKeyPtr>(callers, known);
}

}  // namespace sluice::features::consumers
