#include "features/waiting_room/room_handler.hpp"

#include "features/waiting_room/admission.hpp"
#include "features/waiting_room/notice_reply.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::waiting_room {
namespace {

using State = Visitor::State;

constexpr Error missing_key{403, "missing_key", "the waiting room needs a key, and this request has none"};
constexpr Error too_many_joins{429, "rate_limited", "too many visitors have joined from here"};
constexpr Error not_admitted{403, "not_admitted", "only visitors whom the waiting room has let in may claim"};

// Past this many in one `session`, an address's newcomers get only provisional places, so that a client that keeps no
// cookies cannot hold the room for long.
constexpr int trusted_newcomers = 32;
constexpr int most_tries_to_join = 3;

// The result is absent if the room has a key and the request gives it no value.
std::optional<Credentials> credentials_of(const Room& room, Exchange& exchange) {
  Credentials credentials;
  for_each_cookie(exchange.request.headers, [&](std::string_view name, std::string_view value) {
    if (name == room.cookie_name) credentials.cookie = value;
  });
  if (!room.key) return credentials;
  const std::string_view key = room.key->render(exchange);
  if (key.empty()) return std::nullopt;
  credentials.has_key = true;
  sha256(key).copy(credentials.key.data(), credentials.key.size());
  return credentials;
}

bool is_in_queue(const Visitor& visitor) { return visitor.state == State::waiting || visitor.state == State::unranked; }
bool has_place_or_ticket(const Visitor& visitor) { return is_in_queue(visitor) || visitor.state == State::inside; }

// Brings the visitor up to date if the view cannot be trusted about it. Gives false if Redis has failed.
Task<bool> confirm(RoomClient& client, const Credentials& credentials, Visitor& visitor) {
  const bool is_ahead_of_view =
      visitor.state == State::unknown || (visitor.ticket.was_admitted && is_in_queue(visitor));
  if (visitor.is_view_fresh && !is_ahead_of_view) co_return true;
  const bool is_refreshed = co_await client.refresh();
  visitor = client.view().look_up(credentials, Clock::now());
  // Another gateway may have let the visitor in just before the outage.
  if (!is_refreshed && visitor.ticket.was_admitted && visitor.state != State::finished) visitor.state = State::inside;
  co_return is_refreshed;
}

}  // namespace

Step RoomHandler::run(Exchange& exchange) const {
  // A subrequest is part of its parent's visit, and could not hand a ticket to anyone.
  if (exchange.parent || exchange.is_background) return Verdict::next;
  if (const RoomRecord* record = exchange.find<RoomRecord>(); record && record->find(room_)) return Verdict::next;
  const std::optional<Credentials> credentials = credentials_of(room_, exchange);
  if (!credentials) return exchange.fail(missing_key);
  const Instant now = Clock::now();
  const Visitor visitor = exchange.local(room_.client).view().look_up(*credentials, now);
  if (visitor.is_view_fresh && visitor.state == State::inside && now >= visitor.enters_at)
    return admit(*credentials, visitor, exchange);
  if (visitor.is_view_fresh && is_in_queue(visitor) && !visitor.ticket.was_admitted)
    return keep_waiting(*credentials, visitor, nullptr, exchange);
  return decide_with_redis(*credentials, visitor, exchange);
}

Task<Verdict> RoomHandler::decide_with_redis(Credentials credentials, Visitor visitor, Exchange& exchange) const {
  const bool has_redis = co_await confirm(exchange.local(room_.client), credentials, visitor);
  const Error* refusal = nullptr;
  if (!has_place_or_ticket(visitor)) {
    refusal = &errors::redis_unavailable;
    if (has_redis) refusal = co_await join(credentials, visitor, exchange);
  }
  if (visitor.state == State::inside) {
    if (Clock::now() < visitor.enters_at) co_await sleep_until(exchange.worker->loop(), visitor.enters_at);
    co_return admit(credentials, visitor, exchange);
  }
  const bool has_failed = !has_redis || (refusal && refusal->fault == Fault::redis);
  if (has_failed && room_.allows_on_error) co_return admit(credentials, visitor, exchange);
  co_return keep_waiting(credentials, visitor, refusal, exchange);
}

Task<const Error*> RoomHandler::join(Credentials& credentials, Visitor& visitor, Exchange& exchange) const {
  if (!visitor.room.takes_newcomers()) co_return nullptr;
  // The second half of the queue is kept for clients that show that they keep cookies.
  if (!credentials.has_key && credentials.cookie.empty() &&
      visitor.room.issued - visitor.room.front > room_.settings.max_waiting / 2) {
    set_cookie("new", exchange);
    co_return nullptr;
  }
  if (join_limit_) {
    const Task<LimitAnswer> taking = join_limit_->take(exchange, {});
    const LimitAnswer answer = co_await taking;
    if (answer.outcome != LimitAnswer::Outcome::passed) co_return &too_many_joins;
  }
  RoomClient& client = exchange.local(room_.client);
  // Redis answers with the key's present ticket, which this gateway may then find to be finished.
  for (int tries = 0; tries < most_tries_to_join; ++tries) {
    const RoomClient::Join wanted{
        credentials.has_key ? to_base64({credentials.key.data(), credentials.key.size()}) : "",
        visitor.state == State::finished ? visitor.ticket.number : -1};
    const std::int64_t number = co_await traced_redis(exchange, "waiting room", client.join(wanted));
    if (number == RoomClient::queue_is_full) co_return &queue_is_full;
    if (number == RoomClient::redis_failed) break;
    if (number != RoomClient::room_is_closed) credentials.new_number = number;
    visitor = client.view().look_up(credentials, Clock::now());
    if (number == RoomClient::room_is_closed) co_return nullptr;
    if (!has_place_or_ticket(visitor)) continue;
    room_.joins->add();
    co_return nullptr;
  }
  co_return &errors::redis_unavailable;
}

Verdict RoomHandler::admit(const Credentials& credentials, const Visitor& visitor, Exchange& exchange) const {
  RoomView& view = exchange.local(room_.client).view();
  const bool is_inside = visitor.state == State::inside;
  bool is_provisional = false;
  if (is_inside && !visitor.has_cookie && !credentials.has_key) {
    const IpAddress& address = exchange.client.address;
    const std::string network = (address.family == IpAddress::Family::v6 ? address.masked(64) : address).text();
    is_provisional = view.count_newcomer(network, Clock::now(), room_.settings.session) > trusted_newcomers;
  }
  if (is_inside && !visitor.ticket.was_admitted)
    set_cookie(view.cookie_for({visitor.ticket.number, true}, credentials.key), exchange);
  exchange.state<RoomRecord>().admissions.emplace_front(
      room_, view, is_inside ? std::optional{visitor.rank} : std::nullopt, is_provisional);
  room_.passed->add();
  // The page's own script only wants to know when to go on, and must not use up the request that the visitor made.
  if (exchange.request.headers.find(room_header) != "poll") return Verdict::next;
  exchange.answered_by = "waiting_room";
  exchange.response.headers.add("Cache-Control", "no-store");
  return exchange.respond(204, "");
}

Verdict RoomHandler::keep_waiting(const Credentials& credentials, const Visitor& visitor, const Error* refusal,
                                  Exchange& exchange) const {
  if (is_in_queue(visitor) && (!visitor.has_cookie || visitor.ticket.was_admitted))
    set_cookie(exchange.local(room_.client).view().cookie_for({visitor.ticket.number}, credentials.key), exchange);
  if (follows_limits_) room_.limits->refund(exchange);
  return hold_back(room_, visitor, refusal, exchange);
}

void RoomHandler::set_cookie(std::string_view value, Exchange& exchange) const {
  exchange.state<RoomRecord>().cookies.push_front(
      exchange.arena.join({room_.cookie_name, "=", value, "; Path=/; Max-Age=2592000; HttpOnly; SameSite=Lax",
                           exchange.connection->tls ? "; Secure" : ""}));
}

Task<SaleGate::Answer> RoomGate::ask(Exchange& exchange) const {
  RoomClient& client = exchange.local(room_.client);
  const RoomRecord* record = exchange.outermost().find<RoomRecord>();
  const Admission* admission = record ? record->find(room_) : nullptr;
  if (!admission) {
    const std::optional<Credentials> credentials = credentials_of(room_, exchange);
    if (!credentials) co_return Answer{not_admitted};
    Visitor visitor = client.view().look_up(*credentials, Clock::now());
    const bool has_redis = co_await confirm(client, *credentials, visitor);
    if (visitor.state != State::inside) co_return Answer{has_redis ? not_admitted : errors::redis_unavailable};
    admission = &exchange.state<RoomRecord>().admissions.emplace_front(room_, client.view(), visitor.rank, false);
  }
  if (!admission->rank()) co_return Answer{errors::redis_unavailable};
  co_return Answer{std::nullopt, exchange.arena.keep(client.view().place_name(*admission->rank()))};
}

}  // namespace sluice::features::waiting_room
