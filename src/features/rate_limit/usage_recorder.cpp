#include "features/rate_limit/usage_recorder.hpp"

#include <algorithm>

namespace sluice::features::rate_limit {
namespace {

constexpr std::size_t most_unsent = 1'000'000;
constexpr std::size_t most_at_once = 10'000;
constexpr Duration time_between_tries{250};

}  // namespace

UsageRecorder::~UsageRecorder() {
  if (!unsent_.empty())
    log(Level::error, "the usage of {} key(s) never reached Redis, and is missing from the history", unsent_.size());
  std::size_t logged = 0;
  for (auto item = unsent_.begin(); item != unsent_.end() && logged < most_at_once; ++item, ++logged)
    log(Level::error, "missing usage: {} in field {} of {}", item->second.amount, item->first.second,
        item->first.first);
}

bool UsageRecorder::try_send(const HistoryPlace& place, std::int64_t amount) {
  if (!store_.is_in_order(place.key)) return false;
  store_.apply_in_background(Action::record, {.key = place.key, .cost = amount, .history = place});
  return true;
}

void UsageRecorder::add(const HistoryPlace& place, std::int64_t amount) {
  if (try_send(place, amount)) return;
  if (unsent_.empty()) timer_.set(time_between_tries);
  std::pair<std::string, std::string> name{place.key, place.day};
  if (unsent_.size() < most_unsent || unsent_.contains(name)) {
    Sum& sum = unsent_[std::move(name)];
    sum = {sum.amount + amount, place.ttl_ms};
  } else if (complaints_.allows()) {
    log(Level::error, "usage is being lost, because too many keys are waiting for Redis");
  }
}

void UsageRecorder::retry() {
  send_some(most_at_once);
  if (!unsent_.empty()) timer_.set(time_between_tries);
}

// Each call goes on from where the last one stopped, so a long outage costs little, and one shard holds up no other.
std::size_t UsageRecorder::send_some(std::size_t most_examined) {
  std::size_t sent = 0;
  for (std::size_t left = std::min(most_examined, unsent_.size()); left > 0 && sent < most_at_once; --left) {
    if (next_ == unsent_.end()) next_ = unsent_.begin();
    const auto& [name, sum] = *next_;
    const bool is_sent = try_send({name.first, name.second, sum.ttl_ms}, sum.amount);
    sent += is_sent ? 1 : 0;
    next_ = is_sent ? unsent_.erase(next_) : std::next(next_);
  }
  return sent;
}

}  // namespace sluice::features::rate_limit
