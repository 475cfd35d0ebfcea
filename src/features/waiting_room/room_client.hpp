#pragma once

#include <memory>
#include <variant>

#include <nlohmann/json_fwd.hpp>

#include "features/waiting_room/room_view.hpp"
#include "sluice/base/log.hpp"
#include "sluice/net/batcher.hpp"
#include "sluice/net/periodic_job.hpp"

namespace sluice::features::waiting_room {

// One worker's calls to Redis for one room. Each call reports what visitors have done, moves the queue on, and brings
// the process's view up to date.
class RoomClient {
 public:
  struct Shared {
    Shared(std::shared_ptr<Counter> inside, std::shared_ptr<Counter> waiting)
        : view(std::move(inside), std::move(waiting)) {}

    RoomView view;
    PeriodicJob sync_job;
  };
  struct Join {
    std::string key;  // This is the digest in Base64, and is empty in a room without `key=`.
    std::int64_t finished_number = -1;
  };

  // A join gives a ticket's number, or one of these. room.lua uses the first two.
  static constexpr std::int64_t queue_is_full = -1;
  static constexpr std::int64_t room_is_closed = -2;
  static constexpr std::int64_t redis_failed = -3;

  RoomClient(Loop& loop, std::shared_ptr<Redis> redis, RoomSettings settings, std::shared_ptr<Shared> shared);

  RoomView& view() const { return shared_->view; }

  // These share their call with the other requests of this turn. The first two give false if Redis failed.
  Task<bool> refresh();
  // Stores the operator's changes, which may be none, and counts the queue afresh.
  Task<bool> change(nlohmann::json changes);
  Task<std::int64_t> join(Join join);

 private:
  Task<> keep_in_sync();
  Task<std::vector<bool>> send_refresh(std::size_t callers);
  Task<std::vector<std::int64_t>> send_joins(const std::vector<Join>& joins);
  Task<RedisResult> call(nlohmann::json request, Durability* durability);
  bool is_failing() const { return Clock::now() < failing_until_ || !redis_->available(keys_[0]); }

  Loop& loop_;
  std::shared_ptr<Redis> redis_;
  RoomSettings settings_;
  std::shared_ptr<Shared> shared_;
  RedisWords keys_;
  std::string settings_json_;
  Instant failing_until_;
  LogThrottle complaints_;
  Batcher<std::monostate, std::monostate, bool> refreshes_;
  Batcher<std::monostate, Join, std::int64_t> joins_;
  Task<> sync_;
};

}  // namespace sluice::features::waiting_room
