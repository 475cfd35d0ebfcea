#pragma once

#include <forward_list>

#include "features/waiting_room/room.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::waiting_room {

inline constexpr std::string_view room_header = "Waiting-Room";

// A request that a room has let in.
class Admission {
 public:
  // `rank` is absent if the request was let in only because Redis has failed.
  Admission(const Room& admitting, RoomView& view, std::optional<std::int64_t> rank, bool is_provisional);
  Admission(const Admission&) = delete;
  ~Admission();

  const Room& room() const { return room_; }
  std::optional<std::int64_t> rank() const { return rank_; }
  void give_up_place() const;

 private:
  const Room& room_;
  RoomView& view_;
  std::optional<std::int64_t> rank_;
  RoomView::RunningRequest request_;
};

// What the rooms have done with one request, which may meet several through internal redirects.
struct RoomRecord {
  const Admission* find(const Room& room) const;

  std::forward_list<Admission> admissions;
  std::forward_list<std::string_view> cookies;  // These are the values of Set-Cookie.
  bool shows_built_in_page = false;
};

// Sets the rooms' cookies on whatever reply the request ends with, and obeys the backend's "Waiting-Room: leave".
class RoomHeaders final : public HeaderFilter, public Handler {
 public:
  // `upstream_header` reads the room's header from an upstream's reply, even if another reply has replaced that.
  explicit RoomHeaders(Template upstream_header) : upstream_header_(std::move(upstream_header)) {}

  // Runs before the content, which may be a second upstream.
  Step run(Exchange& exchange) const override;
  bool changes_body(Exchange& /*exchange*/) const override { return false; }

 private:
  void filter_head(Exchange& exchange) const override;

  Template upstream_header_;
};

}  // namespace sluice::features::waiting_room
