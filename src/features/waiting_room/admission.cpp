#include "features/waiting_room/admission.hpp"

#include <algorithm>

namespace sluice::features::waiting_room {

Admission::Admission(const Room& admitting, RoomView& view, std::optional<std::int64_t> rank, bool is_provisional)
    : room_(admitting), view_(view) {
  if (!rank) return;
  request_.rank = *rank;
  request_.report_interval = room_.settings.report_interval();
  request_.is_provisional = is_provisional;
  view_.begin(request_, Clock::now());
  rank_ = rank;
}

Admission::~Admission() {
  if (rank_) view_.end(request_, Clock::now());
}

void Admission::give_up_place() const {
  if (rank_) view_.leave(*rank_);
}

const Admission* RoomRecord::find(const Room& room) const {
  const auto found = std::ranges::find(admissions, &room, [](const Admission& admission) { return &admission.room(); });
  return found == admissions.end() ? nullptr : &*found;
}

Step RoomHeaders::run(Exchange& exchange) const {
  const RoomRecord* record = exchange.routing.internal_redirects > 0 ? exchange.find<RoomRecord>() : nullptr;
  if (record && equals_ignoring_case(upstream_header_.render(exchange), "leave")) {
    for (const Admission& admission : record->admissions) admission.give_up_place();
  }
  return Verdict::next;
}

void RoomHeaders::filter_head(Exchange& exchange) const {
  const RoomRecord* record = exchange.find<RoomRecord>();
  if (!record) return;
  Headers& headers = exchange.response.headers;
  if (equals_ignoring_case(headers.find(room_header).value_or(""), "leave")) {
    headers.remove(room_header);
    for (const Admission& admission : record->admissions) admission.give_up_place();
  }
  // The site's own policy could forbid the script with which the page goes on.
  if (record->shows_built_in_page)
    headers.set(
        "Content-Security-Policy",
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:");
  for (const std::string_view cookie : record->cookies) headers.add("Set-Cookie", cookie);
  // A cache in front must not hand one visitor's ticket to another.
  bool is_private = false;
  for_each_item(headers, "Cache-Control",
                [&is_private](std::string_view rule) { is_private |= rule == "no-store" || rule == "private"; });
  if (!record->cookies.empty() && !is_private) headers.set("Cache-Control", "private, no-cache");
}

}  // namespace sluice::features::waiting_room
