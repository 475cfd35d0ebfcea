#include "features/waiting_room/notice_reply.hpp"

#include <random>

#include "features/waiting_room/admission.hpp"

namespace sluice::features::waiting_room {
namespace {

using Kind = Notice::Kind;

constexpr Error waiting{429, "waiting", "you are in the queue; keep the cookie, and ask again after Retry-After"};
constexpr Error sold_out{410, "sold_out", "everything has been sold"};
constexpr Error ended{403, "ended", "the sale has ended"};

Notice notice_for(const Visitor& visitor, bool is_refused, Duration grace) {
  constexpr Kind kinds[] = {Kind::waiting, Kind::not_open, Kind::paused, Kind::sold_out, Kind::ended};
  thread_local std::minstd_rand random{std::random_device{}()};
  const double chance = static_cast<double>(random()) / std::minstd_rand::max();
  if (is_refused) return {.kind = Kind::unavailable, .retry_seconds = 2 + static_cast<std::int64_t>(4 * chance)};

  const RoomState& room = visitor.room;
  const Kind kind = kinds[static_cast<int>(room.phase)];
  // Before the shuffle, a visitor can expect the middle of the queue.
  const bool is_ranked = visitor.state != Visitor::State::unranked;
  const std::int64_t expected = is_ranked ? visitor.position : (visitor.position + 1) / 2;
  // A visitor who has not joined yet is only being asked to show its cookie.
  const bool has_joined = visitor.state != Visitor::State::no_ticket || !room.takes_newcomers();
  return {kind,
          is_ranked && room.takes_newcomers() ? visitor.position : 0,
          room.wait_seconds(expected),
          has_joined ? room.retry_seconds(expected, grace, chance) : 1,
          kind == Kind::not_open ? room.opens_at : 0,
          room.seconds_to_opening(),
          room.remaining};
}

void respond_with_json(const Notice& notice, Exchange& exchange) {
  Arena& arena = exchange.arena;
  const auto unless_zero = [&arena](std::int64_t number) { return number > 0 ? arena.keep_integer(number) : "null"; };
  exchange.respond(
      waiting.status,
      arena.join({R"({"code":429,"error":"waiting","msg":")", waiting.message, R"(","data":{"state":")",
                  name_of(notice.kind), R"(","position":)", unless_zero(notice.position), R"(,"wait_seconds":)",
                  arena.keep_integer(notice.wait_seconds), R"(,"opens_at":)", unless_zero(notice.opens_at),
                  R"(,"remaining":)", notice.remaining < 0 ? "null" : arena.keep_integer(notice.remaining), "}}\n"}),
      "application/json");
}

}  // namespace

Verdict hold_back(const Room& room, const Visitor& visitor, const Error* refusal, Exchange& exchange) {
  room.held_back->add();
  const Notice notice = notice_for(visitor, refusal != nullptr, room.settings.grace);
  const Error& error = refusal                         ? *refusal
                       : notice.kind == Kind::sold_out ? sold_out
                       : notice.kind == Kind::ended    ? ended
                                                       : waiting;
  Headers& headers = exchange.response.headers;
  const std::string_view retry_after = exchange.arena.keep_integer(notice.retry_seconds);
  headers.add("Cache-Control", "no-store");
  if (notice.kind != Kind::ended) headers.set("Retry-After", retry_after);

  if (prefers_html(exchange.request.headers)) {
    exchange.respond(error.status, exchange.arena.keep(room.page.render(notice, exchange.request.headers)),
                     "text/html; charset=utf-8");
    headers.add(room_header, name_of(notice.kind));
    exchange.state<RoomRecord>().shows_built_in_page = room.page.is_built_in();
    if (!room.page.is_built_in()) headers.add("Refresh", retry_after);
  } else if (&error == &waiting) {
    respond_with_json(notice, exchange);
  } else {
    exchange.fail(error);
    // An `error_page` would lose what the reply says, and might lead back into the room.
    exchange.response.is_default_page = false;
  }
  exchange.error = error;
  return Verdict::respond;
}

}  // namespace sluice::features::waiting_room
