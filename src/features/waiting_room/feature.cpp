#include "sluice/pipeline/feature.hpp"

#include <fmt/format.h>

#include "features/waiting_room/admin_routes.hpp"
#include "features/waiting_room/admission.hpp"
#include "features/waiting_room/room_handler.hpp"

namespace sluice::features::waiting_room {
namespace {

class WaitingRooms final : public Feature, public AdminRoutes, public SaleGates {
 public:
  void declare(Registry& registry) override {
    registry.directive({"waiting_room_zone", {"http"}, 2, DirectiveRule::many, true});
    registry.setting("waiting_room");
  }

  void configure(Loader& loader) override {
    for (const Directive* directive : loader.http().all("waiting_room_zone")) {
      const Room& room = rooms_.add((*directive)[0], Room{*directive, loader});
      headers_ = std::make_shared<RoomHeaders>(loader.compile(Argument{*directive, {}, "$upstream_http_waiting_room"}));
      if (!room.settings.sale.empty() && !gates_.try_emplace(room.settings.sale, room).second)
        directive->fail(fmt::format(R"(the sale "{}" has a waiting room already)", room.settings.sale));
    }
  }

  void compile(RouteBuilder& route) override {
    if (headers_) {
      route.add_filter(FilterStage::transform, headers_);
      route.before_content(headers_);
    }
    const Directive* directive = route.inherited("waiting_room");
    if (!directive || (*directive)[0] == "off") return;
    const Room& room = rooms_.at((*directive)[0]);
    if (route.block().name == "http") return;
    route.uses(*room.source);
    const AccessStage stage = stage_of(room, route);
    route.guard(std::make_shared<RoomHandler>(room, join_limit_of(room, route), stage != AccessStage::preaccess),
                *directive, stage);
  }

  std::string_view admin_role() const override { return "rooms"; }

  std::vector<AdminRoute> admin_routes() const override { return room_routes(rooms_); }

  const SaleGate* gate_of(std::string_view sale) const override {
    const auto found = gates_.empty() ? gates_.end() : gates_.find(sale);
    return found == gates_.end() ? nullptr : &found->second;
  }

 private:
  // The room comes first, so that it shields whatever authenticates, unless its key has to be checked.
  static AccessStage stage_of(const Room& room, RouteBuilder& route) {
    const Sources sources = room.key ? room.key->sources() : 0;
    const Sources checks = checks_in(route.block(), route.loader());
    if (sources & checks & source::script) return AccessStage::after_scripts;
    const bool needs_identity = (sources & (source::authentication | source::credential)) != 0;
    return needs_identity && (checks & source::authentication) ? AccessStage::identified : AccessStage::preaccess;
  }

  static std::shared_ptr<const Limiter> join_limit_of(const Room& room, RouteBuilder& route) {
    if (!room.join_zone) return nullptr;
    const auto limiters = route.loader().providers<LimitZones>().front()->limiters(route);
    const auto found = limiters.find(room.join_zone->text());
    if (found == limiters.end()) room.join_zone->fail_expecting("the name of a rate_limit_zone");
    return found->second;
  }

  Named<Room> rooms_{"waiting room"};
  StringMap<RoomGate> gates_;
  std::shared_ptr<const RoomHeaders> headers_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<WaitingRooms>(); }

}  // namespace sluice::features::waiting_room
