#include "features/rate_limit/batch.hpp"

#include <utility>

#include <boost/endian/conversion.hpp>

namespace sluice::features::rate_limit {
namespace {

constexpr auto little = boost::endian::order::little;

// Appends each number as a little-endian double, which Lua's struct library reads as "<d".
template <std::size_t count>
void append_numbers(std::string& out, const std::int64_t (&numbers)[count]) {
  unsigned char bytes[count * sizeof(double)];
  for (std::size_t i = 0; i < count; ++i) {
    boost::endian::endian_store<double, sizeof(double), little>(bytes + i * sizeof(double),
                                                                static_cast<double>(numbers[i]));
  }
  out.append(reinterpret_cast<const char*>(bytes), sizeof bytes);
}

// Redis's clock decides which period it is, and may be on the other side of a boundary from the gateway's.
std::array<std::int64_t, 3> boundaries_around(std::int64_t now_ms, const Policy& policy) {
  if (policy.algorithm != Algorithm::calendar_window) return {};
  const Period period = policy.calendar.period_at(now_ms, policy.window_ms);
  if (now_ms - period.start_ms < period.end_ms - now_ms)
    return {policy.calendar.period_at(period.start_ms - 1, policy.window_ms).start_ms, period.start_ms, period.end_ms};
  return {period.start_ms, period.end_ms, policy.calendar.period_at(period.end_ms, policy.window_ms).end_ms};
}

void append_check(std::string& out, Action action, const Check& check, std::int64_t now_ms) {
  const Policy& policy = check.policy;
  const bool is_extended = check.is_durable() || policy.is_variable || policy.ban_ms > 0 || policy.delay_ms > 0 ||
                           policy.algorithm == Algorithm::calendar_window || action == Action::settle;
  out += static_cast<char>(policy.algorithm);
  out += static_cast<char>(check.shadow);
  out += static_cast<char>(is_extended);
  append_numbers(out, {policy.limit, policy.burst, policy.window_ms, check.cost, check.detail});
  out.append(check.lease) += '\0';
  if (!is_extended) return;
  out += static_cast<char>(policy.reserves && (action == Action::take || is_durable_change(action, check)));
  out += static_cast<char>(policy.is_variable);
  const auto [before, boundary, after] = boundaries_around(now_ms, policy);
  append_numbers(out, {policy.ban_ms, policy.delay_ms, check.real_cost, check.history.ttl_ms, before, boundary, after});
  out.append(check.history.day) += '\0';
}

}  // namespace

const RedisScript& Batch::script() {
  static const RedisScript limits{
      "#!lua\nlocal function algorithms(...)\n"
#include "features/rate_limit/algorithms.lua.inc"
      "end\nlocal function actions(...)\n"
#include "features/rate_limit/actions.lua.inc"
      "end\n"
#include "features/rate_limit/batch.lua.inc"
  };
  return limits;
}

std::string_view Batch::text_of(const Entry& entry) const {
  return std::string_view{checks_text_}.substr(entry.text_start, entry.text_size);
}

bool Batch::can_merge(const Entry& earlier, const Entry& entry, Checks checks) const {
  if (earlier.action != Action::take || entry.action != Action::take || text_of(earlier) != text_of(entry))
    return false;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    // Each request that is delayed has a delay of its own.
    if (keys_[earlier.first_check + i] != checks[i]->key || checks[i]->policy.delay_ms > 0) return false;
  }
  return true;
}

Batch::Position Batch::add(Action action, Checks checks) {
  Entry entry{action, keys_.size(), checks.size(), checks_text_.size()};
  std::size_t hash = 0;
  for (const Check* check : checks) {
    append_check(checks_text_, action, *check, now_ms_);
    has_durable_takes_ |= action == Action::take && check->is_durable();
    has_durable_changes_ |= is_durable_change(action, *check);
    hash += std::hash<std::string_view>{}(check->key) + check->cost;
  }
  entry.text_size = checks_text_.size() - entry.text_start;
  std::uint8_t& latest = latest_by_hash_[hash % latest_by_hash_.size()];
  if (latest < entries_.size() && can_merge(entries_[latest], entry, checks)) {
    checks_text_.resize(entry.text_start);
  } else {
    latest = static_cast<std::uint8_t>(entries_.size());
    entries_.push_back(entry);
    checks_ += checks.size();
    for (const Check* check : checks) {
      keys_.add(check->key);
      if (!check->history.key.empty()) history_keys_.add(check->history.key);
    }
  }
  return {entries_[latest].first_check, entries_[latest].requests++};
}

void Batch::seal(std::string_view journal_key, std::int64_t sequence) {
  keys_.add_all(history_keys_).add(journal_key);
  sequence_ = sequence;
}

std::string Batch::argument(bool recovers) const {
  std::string packed;
  packed.reserve(checks_text_.size() + (entries_.size() + 2) * (sizeof(double) + 2));
  append_numbers(packed, {static_cast<std::int64_t>(checks_), sequence_});
  packed += static_cast<char>(recovers);
  std::string_view earlier_text;
  for (const Entry& entry : entries_) {
    const bool is_repeat = std::exchange(earlier_text, text_of(entry)) == text_of(entry);
    packed += static_cast<char>(entry.action);
    append_numbers(packed, {entry.requests});
    packed += static_cast<char>(is_repeat ? 0 : entry.checks);
    if (!is_repeat) packed += text_of(entry);
  }
  return packed;
}

void Batch::read(std::string_view reply, Position position, Checks checks) {
  const auto* next =
      reinterpret_cast<const unsigned char*>(reply.data()) + position.first_check * reply_bytes_per_check;
  for (Check* check : checks) {
    std::int64_t numbers[numbers_per_check];
    for (std::int64_t& number : numbers) {
      number = static_cast<std::int64_t>(boost::endian::endian_load<double, sizeof(double), little>(next));
      next += sizeof(double);
    }
    CheckResult& result = check->result = {numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]};
    const std::int64_t taken_for_later_requests = numbers[5] - position.rank - 1;
    result.taken = taken_for_later_requests >= 0;
    if (!result.taken) continue;
    if (result.retry_after_ms < 0) result.delay_ms = -std::exchange(result.retry_after_ms, 0);
    result.used -= taken_for_later_requests * check->cost;
    // A bucket's reset says how long a delayed request must wait, so it must not count the takes that came later.
    if (check->policy.algorithm == Algorithm::token_bucket && result.quota > 0) {
      const double later_ms = static_cast<double>(taken_for_later_requests * check->cost) *
                              static_cast<double>(check->policy.window_ms) / static_cast<double>(result.quota);
      result.reset_ms -= static_cast<std::int64_t>(later_ms);
    }
    check->next_retry_after_ms = std::exchange(result.retry_after_ms, 0);
  }
}

}  // namespace sluice::features::rate_limit
