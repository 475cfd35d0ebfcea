#pragma once

#include "features/waiting_room/room.hpp"
#include "sluice/pipeline/handler.hpp"
#include "sluice/pipeline/sale_gates.hpp"

namespace sluice::features::waiting_room {

// Lets in the visitors who have a place in a room, and queues the others.
class RoomHandler final : public Handler {
 public:
  // `follows_limits` says that some of the location's limits are charged before this handler runs.
  RoomHandler(const Room& room, std::shared_ptr<const Limiter> join_limit, bool follows_limits)
      : room_(room), join_limit_(std::move(join_limit)), follows_limits_(follows_limits) {}

  Step run(Exchange& exchange) const override;

 private:
  Task<Verdict> decide_with_redis(Credentials credentials, Visitor visitor, Exchange& exchange) const;
  // Gives the reason if the visitor gets no ticket.
  Task<const Error*> join(Credentials& credentials, Visitor& visitor, Exchange& exchange) const;
  Verdict admit(const Credentials& credentials, const Visitor& visitor, Exchange& exchange) const;
  Verdict keep_waiting(const Credentials& credentials, const Visitor& visitor, const Error* refusal,
                       Exchange& exchange) const;
  void set_cookie(std::string_view value, Exchange& exchange) const;

  const Room& room_;
  std::shared_ptr<const Limiter> join_limit_;
  bool follows_limits_;
};

// Refuses a claim from anyone who is not inside, whether or not the claim's location has the room.
class RoomGate final : public SaleGate {
 public:
  explicit RoomGate(const Room& room) : room_(room) {}
  Task<Answer> ask(Exchange& exchange) const override;

 private:
  const Room& room_;
};

}  // namespace sluice::features::waiting_room
