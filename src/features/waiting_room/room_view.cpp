#include "features/waiting_room/room_view.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "sluice/base/text.hpp"

namespace sluice::features::waiting_room {
namespace {

using State = Visitor::State;
using Ranks = std::vector<std::int64_t>;

constexpr Duration idle_sync_interval{1000};
constexpr Duration time_to_idle{10'000};
constexpr std::size_t most_ranks_in_a_report = 10'000;

// These are the parts of a reply of room.lua.
enum Part : std::size_t { numbers, id, secret, shuffles, changes, presence };

template <class Visit>
void for_each_rank(std::string_view list, Visit visit) {
  while (!list.empty()) visit(parse_integer(take_until(list, ' ')).value_or(0));
}

void remove_repeats(Ranks& ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

Ranks take_some(Ranks& ranks) {
  remove_repeats(ranks);
  const auto end = ranks.begin() + static_cast<std::ptrdiff_t>(std::min(ranks.size(), most_ranks_in_a_report));
  Ranks taken{ranks.begin(), end};
  ranks.erase(ranks.begin(), end);
  return taken;
}

}  // namespace

Visitor RoomView::look_up(const Credentials& credentials, Instant now) {
  const std::lock_guard lock{mutex_};
  last_visit_ = now;
  Visitor visitor{.is_view_fresh = now < sent_at_ + view_lifetime, .room = state_};
  find_ticket(credentials, visitor);
  if (visitor.state != State::no_ticket) locate(visitor);
  if (visitor.state == State::waiting && !credentials.new_number) note_poll(visitor.rank);
  if (visitor.state != State::waiting && visitor.state != State::inside) visitor.position = waiting() + 1;
  return visitor;
}

// A key gets a new ticket only when its last one is finished, so the highest number is the one that counts.
void RoomView::find_ticket(const Credentials& credentials, Visitor& visitor) {
  if (!cipher_) return;
  const Ticket shown = cipher_->open(credentials.cookie, credentials.key).value_or(Ticket{-1});
  std::int64_t number = credentials.new_number.value_or(shown.number);
  if (credentials.has_key) {
    const std::string_view key{credentials.key.data(), credentials.key.size()};
    const std::int64_t* known = numbers_by_key_.find(key);
    if (known && !credentials.new_number) number = std::max(*known, number);
    if (number >= 0 && (!known || *known != number)) numbers_by_key_.store(key, number, 0);
  }
  if (number < 0) return;
  visitor.state = State::unknown;
  visitor.has_cookie = shown.number == number;
  visitor.ticket = visitor.has_cookie ? shown : Ticket{number};
}

void RoomView::locate(Visitor& visitor) {
  const std::int64_t number = visitor.rank = visitor.ticket.number;
  if (number >= state_.ranked) {
    if (number < state_.issued) visitor.state = State::unranked;
    return;
  }
  for (const Shuffle& shuffle : shuffles_) {
    if (shuffle.covers(number)) visitor.rank = shuffle.rank_of(number);
  }
  if (visitor.rank >= state_.front) {
    visitor.state = State::waiting;
    visitor.position = presence_.count(state_.front, visitor.rank) + 1;
    return;
  }
  const auto place = places_.find(visitor.rank);
  visitor.state = place == places_.end() || place->second.has_left ? State::finished : State::inside;
  if (visitor.state == State::inside) visitor.enters_at = place->second.enters_at;
}

// The list would otherwise grow with every poll for as long as Redis is away.
void RoomView::note_poll(std::int64_t rank) {
  unsent_.polled.push_back(rank);
  if (unsent_.polled.size() < std::max(polls_to_compact_, 4 * most_ranks_in_a_report)) return;
  remove_repeats(unsent_.polled);
  polls_to_compact_ = 2 * unsent_.polled.size();
}

std::string RoomView::cookie_for(const Ticket& ticket, const KeyDigest& key) {
  const std::lock_guard lock{mutex_};
  return cipher_->seal(ticket, key);
}

std::string RoomView::place_name(std::int64_t rank) {
  const std::lock_guard lock{mutex_};
  return fmt::format("{}:{}", id_, rank);
}

int RoomView::count_newcomer(std::string_view address, Instant now, Duration period) {
  const std::lock_guard lock{mutex_};
  if (Newcomers* known = newcomers_.find(address); known && now < known->since + period) return ++known->count;
  newcomers_.store(address, {1, now}, 0);
  return 1;
}

void RoomView::note_activity(const RunningRequest& request, Instant now) {
  const auto found = places_.find(request.rank);
  if (found == places_.end()) return;
  Place& place = found->second;
  const bool has_cookie_come_back = place.is_provisional && !request.is_provisional;
  if (now < place.reported_at + request.report_interval && !has_cookie_come_back) return;
  place.reported_at = now;
  place.is_provisional = request.is_provisional;
  Ranks& ranks = request.is_provisional ? unsent_.provisional : unsent_.active;
  ranks.push_back(request.rank);
  if (ranks.size() > 2 * places_.size() + most_ranks_in_a_report) remove_repeats(ranks);
}

void RoomView::begin(RunningRequest& request, Instant now) {
  const std::lock_guard lock{mutex_};
  running_.push_back(request);
  note_activity(request, now);
}

void RoomView::end(RunningRequest& request, Instant now) {
  const std::lock_guard lock{mutex_};
  running_.erase(running_.iterator_to(request));
  note_activity(request, now);
}

void RoomView::leave(std::int64_t rank) {
  const std::lock_guard lock{mutex_};
  const auto place = places_.find(rank);
  if (place != places_.end() && !std::exchange(place->second.has_left, true)) unsent_.left.push_back(rank);
}

bool RoomView::needs_sync(Instant now) {
  const std::lock_guard lock{mutex_};
  return now < last_visit_ + time_to_idle || now >= sent_at_ + idle_sync_interval || !unsent_.left.empty();
}

bool RoomView::has_backlog() {
  const std::lock_guard lock{mutex_};
  return std::max(unsent_.polled.size(), unsent_.active.size()) >= most_ranks_in_a_report;
}

Report RoomView::take_report(Instant now, bool needs_presence) {
  const std::lock_guard lock{mutex_};
  for (const RunningRequest& request : running_) note_activity(request, now);
  const bool wants_presence = needs_presence || now >= presence_due_;
  // A long queue's bitmap is read less often, which keeps the traffic near 32 KB a second.
  if (wants_presence) presence_due_ = now + Duration{std::max<std::int64_t>(500, (state_.ranked - state_.front) / 256)};
  return {id_,
          cursor_,
          wants_presence,
          take_some(unsent_.polled),
          take_some(unsent_.active),
          take_some(unsent_.provisional),
          take_some(unsent_.left)};
}

void RoomView::put_back(const Report& report) {
  const std::lock_guard lock{mutex_};
  if (report.room_id != id_) return;
  for (Ranks Report::*list : {&Report::polled, &Report::active, &Report::provisional, &Report::left})
    (unsent_.*list).insert((unsent_.*list).end(), (report.*list).begin(), (report.*list).end());
}

void RoomView::apply(RedisValue reply, Instant sent, Instant now) {
  const RoomState state = RoomState::parse(reply[numbers]);
  const std::lock_guard lock{mutex_};
  // The replies to two workers may overtake each other. After a failover, Redis's clock may also step back.
  if (sent < received_at_ && state.now_us < state_.now_us) return;
  if (reply[id].text() != id_) start_over(reply[id].text(), reply[secret].text());
  state_ = state;
  sent_at_ = sent;
  received_at_ = now;
  apply_shuffles(reply[shuffles]);
  apply_changes(reply[changes], now);
  if (const RedisValue bitmap = reply[presence]; bitmap.size() > 0)
    presence_ = {bitmap[0].integer(), state_.ranked, bitmap[1].text()};
  set_gauges(state_.inside, waiting());
}

void RoomView::start_over(std::string_view room_id, std::string_view room_secret) {
  id_ = room_id;
  cipher_.emplace(room_secret);
  cursor_.clear();
  places_.clear();
  presence_ = {};
  unsent_ = {};
  numbers_by_key_.erase_prefix("");
}

void RoomView::apply_shuffles(RedisValue listed) {
  std::vector<Shuffle> current;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    const auto known = std::ranges::find(shuffles_, listed[i][2].text(), &Shuffle::seed);
    current.push_back(known != shuffles_.end()
                          ? std::move(*known)
                          : Shuffle{listed[i][0].integer(), listed[i][1].integer(), listed[i][2].text()});
  }
  shuffles_ = std::move(current);
}

// Each change has its id, the time from which its newcomers may enter, their ranks, and the ranks of those who left.
// If the last is nil, the change lists everyone who is inside.
void RoomView::apply_changes(RedisValue listed, Instant now) {
  std::size_t first = 0;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    if (listed[i][0].text() == cursor_) first = i + 1;
  }
  for (std::size_t i = first; i < listed.size(); ++i) {
    const RedisValue change = listed[i];
    const Place fresh{now + std::min(view_lifetime, Duration{change[1].integer() - state_.now_us / 1000})};
    std::unordered_map<std::int64_t, Place> before;
    if (change[3].type() == RedisValue::Type::nil) before.swap(places_);
    for_each_rank(change[2].text(), [&](std::int64_t rank) {
      const auto known = before.find(rank);
      places_.try_emplace(rank, known == before.end() ? fresh : known->second);
    });
    for_each_rank(change[3].text(), [this](std::int64_t rank) { places_.erase(rank); });
    cursor_ = change[0].text();
  }
}

void RoomView::set_gauges(std::int64_t inside, std::int64_t now_waiting) {
  inside_gauge_->add(inside - std::exchange(gauged_.first, inside));
  waiting_gauge_->add(now_waiting - std::exchange(gauged_.second, now_waiting));
}

}  // namespace sluice::features::waiting_room
