#include "sluice/pipeline/feature.hpp"

#include "features/seckill/admin_routes.hpp"
#include "features/seckill/check.hpp"

namespace sluice::features::seckill {
namespace {

constexpr Duration usual_order_timeout{120'000};

class FlashSales final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    // Their options say what is missing better than a count would.
    for (const auto* name : {"seckill_token", "seckill_confirm", "seckill_cancel", "seckill_status"})
      registry.content_directive(name, 0, DirectiveRule::many);
    registry.directive({"seckill_check", any_http_level, 1, DirectiveRule::many});
    registry.setting("seckill_order_timeout");
    registry.variable("seckill_quantity", Variable::given_by(source::decision, checked_quantity));
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    if (const Directive* directive = route.own("seckill_token"))
      route.set_content(make_claim(*directive, shop_of(route), loader), *directive);
    if (const Directive* directive = route.own("seckill_status"))
      route.set_content(make_status(*directive, shop_of(route), loader), *directive);
    if (const Directive* directive = route.own("seckill_confirm"))
      route.set_content(make_settlement("confirm", *directive, shop_of(route), loader), *directive);
    if (const Directive* directive = route.own("seckill_cancel"))
      route.set_content(make_settlement("cancel", *directive, shop_of(route), loader), *directive);
    const Duration order_timeout = route.duration("seckill_order_timeout", usual_order_timeout);
    if (const Directive* directive = route.inherited("seckill_check");
        directive && (*directive)[0] != "off" && route.block().name != "http")
      route.guard(make_check(*directive, shop_of(route), order_timeout, loader), *directive,
                  stage_for(loader.sources_in(*directive)));
  }

  std::vector<AdminRoute> admin_routes() const override {
    return sale_routes([this](const Exchange& exchange) -> Shop* {
      const auto own = std::ranges::find(shops_, exchange.block().enclosing("server"), &Place::server);
      return shops_.empty() ? nullptr : &exchange.local((own == shops_.end() ? shops_.front() : *own).shop);
    });
  }

 private:
  struct Place {
    const Directive* server;
    PerWorker<Shop> shop;
  };

  PerWorker<Shop> shop_of(RouteBuilder& route) {
    shops_.push_back({route.block().enclosing("server"),
                      Shop::in(redis_for(route.loader(), route.block(), Stored::sales), route.loader())});
    return shops_.back().shop;
  }

  std::vector<Place> shops_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<FlashSales>(); }

}  // namespace sluice::features::seckill
