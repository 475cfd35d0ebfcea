#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <boost/intrusive/list.hpp>

#include "features/waiting_room/queue_order.hpp"
#include "features/waiting_room/room_state.hpp"
#include "features/waiting_room/ticket.hpp"
#include "sluice/base/lru_cache.hpp"
#include "sluice/base/metrics.hpp"

namespace sluice::features::waiting_room {

// What a request shows of its visitor.
struct Credentials {
  std::string_view cookie;
  KeyDigest key{};
  bool has_key = false;
  std::optional<std::int64_t> new_number;  // The request has just joined, and has no cookie for this ticket yet.
};

struct Visitor {
  enum class State {
    no_ticket,
    unknown,   // The ticket is newer than the view.
    unranked,  // The ticket will be shuffled at the opening.
    waiting,
    inside,
    finished,  // The visitor has left, or has been passed over.
  };

  State state = State::no_ticket;
  Ticket ticket;
  bool has_cookie = false;  // The request's cookie is that of this ticket.
  std::int64_t rank = 0;
  std::int64_t position = 0;  // For one who has no rank, this is the position at the back of the queue.
  Instant enters_at;
  bool is_view_fresh = false;
  RoomState room;
};

// What the visitors of one gateway have done since Redis was last told. The numbers are ranks.
struct Report {
  std::string room_id;
  std::string cursor;
  bool wants_presence = false;
  std::vector<std::int64_t> polled;
  std::vector<std::int64_t> active;
  std::vector<std::int64_t> provisional;
  std::vector<std::int64_t> left;
};

// One process's copy of a room, from which it answers every visitor who has a ticket. It does no I/O, and is
// thread-safe.
class RoomView {
 public:
  // A request of a visitor who is inside. The visitor is not idle while it runs.
  struct RunningRequest : boost::intrusive::list_base_hook<> {
    std::int64_t rank = 0;
    Duration report_interval{};
    bool is_provisional = false;  // The place is kept only briefly, unless the visitor's cookie comes back.
  };

  RoomView(std::shared_ptr<Counter> inside, std::shared_ptr<Counter> waiting)
      : inside_gauge_(std::move(inside)), waiting_gauge_(std::move(waiting)) {}
  ~RoomView() { set_gauges(0, 0); }

  // This counts as a poll by a visitor who is waiting.
  Visitor look_up(const Credentials& credentials, Instant now);
  std::string cookie_for(const Ticket& ticket, const KeyDigest& key);
  std::string place_name(std::int64_t rank);
  // Counts a visitor who is let in without having shown a cookie, and returns how many the address has had lately.
  int count_newcomer(std::string_view address, Instant now, Duration period);

  void begin(RunningRequest& request, Instant now);
  void end(RunningRequest& request, Instant now);
  void leave(std::int64_t rank);

  bool needs_sync(Instant now);
  bool has_backlog();
  // Takes what Redis is to be told next. Give it to put_back() if the call fails.
  Report take_report(Instant now, bool needs_presence);
  void put_back(const Report& report);
  // Takes in a reply of room.lua.
  void apply(RedisValue reply, Instant sent, Instant now);

 private:
  struct Place {
    Instant enters_at;
    Instant reported_at;
    bool is_provisional = false;
    bool has_left = false;
  };
  struct Newcomers {
    int count;
    Instant since;
  };

  void find_ticket(const Credentials& credentials, Visitor& visitor);
  void locate(Visitor& visitor);
  void note_poll(std::int64_t rank);
  void note_activity(const RunningRequest& request, Instant now);
  void start_over(std::string_view room_id, std::string_view room_secret);
  void apply_shuffles(RedisValue listed);
  void apply_changes(RedisValue listed, Instant now);
  std::int64_t waiting() const { return presence_.count(state_.front, state_.ranked) + state_.issued - state_.ranked; }
  void set_gauges(std::int64_t inside, std::int64_t now_waiting);

  std::mutex mutex_;
  std::string id_;
  std::optional<TicketCipher> cipher_;
  RoomState state_;
  std::string cursor_;
  std::unordered_map<std::int64_t, Place> places_;
  std::vector<Shuffle> shuffles_;
  Presence presence_;
  static constexpr std::size_t key_bytes = 256 * 1024 * 1024;
  LruCache<std::int64_t> numbers_by_key_{key_bytes};
  LruCache<Newcomers> newcomers_{4 * 1024 * 1024};

  Instant sent_at_;  // The call that gave the view was sent at this time.
  Instant received_at_;
  Instant last_visit_;
  Instant presence_due_;
  Report unsent_;
  std::size_t polls_to_compact_ = 0;
  boost::intrusive::list<RunningRequest> running_;

  std::shared_ptr<Counter> inside_gauge_;
  std::shared_ptr<Counter> waiting_gauge_;
  std::pair<std::int64_t, std::int64_t> gauged_;
};

}  // namespace sluice::features::waiting_room
