#include "features/waiting_room/admin_routes.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::waiting_room {
namespace {

using Json = nlohmann::json;

Json describe(const Room& room, RoomClient& client) {
  const Visitor newcomer = client.view().look_up({}, Clock::now());
  const RoomState& state = newcomer.room;
  const auto seconds = [](Duration time) { return static_cast<double>(time.count()) / 1000; };
  return {{"name", room.settings.name},
          {"state", name_of(state.phase)},
          {"inside", state.inside},
          {"waiting", newcomer.position - 1},
          {"active", state.active},
          {"admit", state.admit.count > 0 ? Json(state.admit.text()) : Json{}},
          {"paused", state.is_paused},
          {"joined", state.issued},
          {"admitted", state.admitted},
          {"wait_seconds", state.phase == RoomPhase::open && newcomer.position == 1 && state.inside < state.active
                               ? 0
                               : state.wait_seconds(newcomer.position)},
          {"session", seconds(room.settings.session)},
          {"grace", seconds(room.settings.grace)},
          {"opens_at", unless_zero(state.opens_at)},
          {"sale", room.settings.sale.empty() ? Json{} : Json(room.settings.sale)},
          {"remaining", state.remaining < 0 ? Json{} : Json(state.remaining)},
          {"configured",
           {{"active", room.settings.active},
            {"admit", room.settings.admit.count > 0 ? Json(room.settings.admit.text()) : Json{}}}}};
}

Json read_rate(const std::string& text) {
  if (text == "off") return Json::array({0, 0});
  try {
    const Directive nowhere;
    const AdmitRate rate = AdmitRate::of({nowhere, {}, text});
    return Json::array({rate.count, rate.window_ms});
  } catch (const ConfigError&) {
    throw BadInput{R"(admit must be a rate such as "100/1m", of at most 1000000 in at most a day, or "off")"};
  }
}

// room.lua takes false as going back to the configuration's value.
Json read_changes(const Exchange& exchange) {
  const Json given = read_fields(exchange);
  const Fields fields{given};
  fields.refuse_all_but({"active", "admit", "paused"});
  Json changes = Json::object();
  for (const auto& [name, value] : given.items()) changes[name] = false;
  if (const auto active = fields.integer("active", 0, most_active)) changes["active"] = *active;
  if (const auto admit = fields.text("admit", 64)) changes["admit"] = read_rate(*admit);
  if (const auto paused = fields.flag("paused")) changes["paused"] = *paused;
  return changes;
}

Task<Verdict> list(const Named<Room>& rooms, Exchange& exchange) {
  Json described = Json::array();
  for (const auto& [name, room] : rooms) {
    RoomClient& client = exchange.local(room.client);
    const Task<bool> reading = client.change(Json::object());
    const bool is_read = co_await reading;
    if (!is_read) co_return exchange.fail(errors::redis_unavailable);
    described.push_back(describe(room, client));
  }
  co_return exchange.respond_data(described);
}

Task<Verdict> change(const Named<Room>& rooms, AdminCall& call, Json changes) {
  const Room* room = rooms.find(call.parameters[0]);
  if (!room) co_return call.exchange.fail({404, "room_not_found", "no waiting_room_zone has this name"});
  RoomClient& client = call.exchange.local(room->client);
  const Task<bool> changing = client.change(std::move(changes));
  const bool is_done = co_await changing;
  co_return is_done ? call.exchange.respond_data(describe(*room, client))
                    : call.exchange.fail(errors::redis_unavailable);
}

}  // namespace

std::vector<AdminRoute> room_routes(const Named<Room>& rooms) {
  const std::vector<ApiField> settings{{"active", "integer", "Null goes back to the configuration's value"},
                                       {"admit", "string", "A rate such as 100/1m, or off"},
                                       {"paused", "boolean", ""}};
  return {{"GET",
           "rooms",
           {"listRooms", "The waiting rooms"},
           [&rooms](AdminCall& call) { return list(rooms, call.exchange); }},
          {"GET",
           "rooms/{name}",
           {"readRoom", "One waiting room, over the fleet"},
           [&rooms](AdminCall& call) { return change(rooms, call, Json::object()); }},
          {"PATCH",
           "rooms/{name}",
           {"changeRoom", "Change how a room lets visitors in", {}, settings},
           [&rooms](AdminCall& call) { return change(rooms, call, read_changes(call.exchange)); }}};
}

}  // namespace sluice::features::waiting_room
