#include "features/rate_limit/batch.hpp"

namespace sluice::features::rate_limit {
namespace {

void append_claim(std::string& out, const Claim& claim) {
  const Policy& policy = claim.policy;
  char text[7 * 21];
  char* end = text;
  for (const std::int64_t number : {static_cast<std::int64_t>(policy.algorithm), policy.limit, policy.burst,
                                    policy.window, std::int64_t{claim.shadow}, claim.cost, claim.detail}) {
    *end++ = ',';
    end = std::to_chars(end, end + 20, number).ptr;
  }
  out.append(text, end - text);
  if (claim.lease.empty()) {
    out += ",0";
  } else {
    out.append(",\"").append(claim.lease).append("\"");
  }
}

}  // namespace

const RedisScript& Batch::script() {
  static const RedisScript limits{
#include "features/rate_limit/limits.lua.inc"
  };
  return limits;
}

Batch::Place Batch::add(Action action, Claims claims) {
  thread_local std::string signature;
  signature.clear();
  for (const Claim* claim : claims) append_claim(signature, *claim);
  const std::size_t text_size = signature.size();

  std::size_t index = entries_.size();
  if (action == Action::take) {
    for (const Claim* claim : claims) signature.append("\n").append(claim->key);
    index = takes_.try_emplace(signature, index).first->second;
  }
  if (index == entries_.size()) {
    claims_text_.append(signature, 0, text_size);
    entries_.push_back({action, keys_.size(), claims.size(), claims_text_.size()});
    for (const Claim* claim : claims) keys_.add(claim->key);
  }
  return {entries_[index].first_claim, entries_[index].requests++};
}

std::string Batch::argument() const {
  std::string json;
  std::size_t text_start = 0;
  for (const Entry& entry : entries_) {
    for (const std::int64_t number :
         {static_cast<std::int64_t>(entry.action), entry.requests, static_cast<std::int64_t>(entry.claims)}) {
      json += json.empty() ? '[' : ',';
      append_integer(json, number);
    }
    json.append(claims_text_, text_start, entry.text_end - text_start);
    text_start = entry.text_end;
  }
  return json + ']';
}

void Batch::read(std::span<const std::int64_t> reply, Place place, Claims claims) {
  std::size_t index = place.first_claim;
  for (Claim* claim : claims) {
    const auto numbers = reply.subspan(numbers_per_claim * index++, numbers_per_claim);
    Reading& reading = claim->reading = {numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]};
    const std::int64_t taken_for_later_requests = numbers[5] - place.rank - 1;
    reading.taken = taken_for_later_requests >= 0;
    if (!reading.taken) continue;
    reading.used -= taken_for_later_requests * claim->cost;
    reading.retry = 0;
  }
}

}  // namespace sluice::features::rate_limit
