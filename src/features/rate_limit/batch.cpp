#include "features/rate_limit/batch.hpp"

#include <utility>

#include <boost/endian/conversion.hpp>

namespace sluice::features::rate_limit {
namespace {

constexpr auto little = boost::endian::order::little;

// As Lua's struct library reads "<d".
template <std::size_t count>
void append_numbers(std::string& out, const std::int64_t (&numbers)[count]) {
  unsigned char bytes[count * sizeof(double)];
  for (std::size_t i = 0; i < count; ++i) {
    boost::endian::endian_store<double, sizeof(double), little>(bytes + i * sizeof(double),
                                                                static_cast<double>(numbers[i]));
  }
  out.append(reinterpret_cast<const char*>(bytes), sizeof bytes);
}

void append_claim(std::string& out, const Claim& claim) {
  const Policy& policy = claim.policy;
  out += static_cast<char>(policy.algorithm);
  out += static_cast<char>(claim.shadow);
  append_numbers(out, {policy.limit, policy.burst, policy.window, claim.cost, claim.detail});
  out.append(claim.lease) += '\0';
}

}  // namespace

const RedisScript& Batch::script() {
  static const RedisScript limits{
      "#!lua\nlocal function algorithms(...)\n"
#include "features/rate_limit/algorithms.lua.inc"
      "end\nlocal function actions(...)\n"
#include "features/rate_limit/actions.lua.inc"
      "end\n"
#include "features/rate_limit/limits.lua.inc"
  };
  return limits;
}

std::string_view Batch::text_of(const Entry& entry) const {
  return std::string_view{claims_text_}.substr(entry.text_start, entry.text_size);
}

bool Batch::are_one_take(const Entry& earlier, const Entry& entry, Claims claims) const {
  if (earlier.action != Action::take || entry.action != Action::take || text_of(earlier) != text_of(entry))
    return false;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (keys_[earlier.first_claim + i] != claims[i]->key) return false;
  }
  return true;
}

Batch::Place Batch::add(Action action, Claims claims) {
  Entry entry{action, keys_.size(), claims.size(), claims_text_.size()};
  std::size_t hash = 0;
  for (const Claim* claim : claims) {
    append_claim(claims_text_, *claim);
    hash += std::hash<std::string_view>{}(claim->key) + claim->cost;
  }
  entry.text_size = claims_text_.size() - entry.text_start;
  std::uint8_t& latest = latest_by_hash_[hash % latest_by_hash_.size()];
  if (latest < entries_.size() && are_one_take(entries_[latest], entry, claims)) {
    claims_text_.resize(entry.text_start);
  } else {
    latest = static_cast<std::uint8_t>(entries_.size());
    entries_.push_back(entry);
    for (const Claim* claim : claims) keys_.add(claim->key);
  }
  return {entries_[latest].first_claim, entries_[latest].requests++};
}

std::string Batch::argument() const {
  std::string packed;
  packed.reserve(claims_text_.size() + entries_.size() * (sizeof(double) + 2));
  for (const Entry& entry : entries_) {
    packed += static_cast<char>(entry.action);
    append_numbers(packed, {entry.requests});
    packed += static_cast<char>(entry.claims);
    packed += text_of(entry);
  }
  return packed;
}

void Batch::read(std::string_view reply, Place place, Claims claims) {
  const auto* next = reinterpret_cast<const unsigned char*>(reply.data()) + place.first_claim * reply_bytes_per_claim;
  for (Claim* claim : claims) {
    std::int64_t numbers[numbers_per_claim];
    for (std::int64_t& number : numbers) {
      number = static_cast<std::int64_t>(boost::endian::endian_load<double, sizeof(double), little>(next));
      next += sizeof(double);
    }
    Reading& reading = claim->reading = {numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]};
    const std::int64_t taken_for_later_requests = numbers[5] - place.rank - 1;
    reading.taken = taken_for_later_requests >= 0;
    if (!reading.taken) continue;
    reading.used -= taken_for_later_requests * claim->cost;
    claim->next_retry = std::exchange(reading.retry, 0);
  }
}

}  // namespace sluice::features::rate_limit
