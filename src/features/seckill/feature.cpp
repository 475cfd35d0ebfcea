#include "sluice/pipeline/feature.hpp"

#include "features/seckill/admin_routes.hpp"
#include "features/seckill/order_check.hpp"

namespace sluice::features::seckill {
namespace {

constexpr Duration default_order_timeout{120'000};

class FlashSales final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    // Any number of arguments is accepted, because the option parser gives the better error for a missing option.
    for (const auto* name : {"seckill_token", "seckill_confirm", "seckill_cancel", "seckill_status"})
      registry.content_directive(name, 0, DirectiveRule::many);
    registry.directive({"seckill_check", any_http_level, 1, DirectiveRule::many});
    registry.setting("seckill_order_timeout");
    registry.variable("seckill_quantity", Variable::given_by(source::decision, checked_quantity));
    registry.variable("seckill_items", Variable::given_by(source::decision, checked_items));
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    if (const Directive* directive = route.own("seckill_token"))
      route.set_content(make_claim(*directive, service_of(route), loader), *directive);
    if (const Directive* directive = route.own("seckill_status"))
      route.set_content(make_status(*directive, service_of(route), loader), *directive);
    if (const Directive* directive = route.own("seckill_confirm"))
      route.set_content(make_settlement(Action::confirm, *directive, service_of(route), loader), *directive);
    if (const Directive* directive = route.own("seckill_cancel"))
      route.set_content(make_settlement(Action::cancel, *directive, service_of(route), loader), *directive);
    const Duration order_timeout = route.duration("seckill_order_timeout", default_order_timeout);
    if (const Directive* directive = route.inherited("seckill_check");
        directive && (*directive)[0] != "off" && route.block().name != "http")
      route.guard(make_check(*directive, service_of(route), order_timeout, loader), *directive,
                  stage_for(loader.sources_in(*directive)));
  }

  std::string_view admin_role() const override { return "sales"; }

  std::vector<AdminRoute> admin_routes() const override {
    return sale_routes([this](const Exchange& exchange) -> SaleService* {
      const auto own = std::ranges::find(services_, exchange.block().enclosing("server"), &ServerService::server);
      return services_.empty() ? nullptr : &exchange.local((own == services_.end() ? services_.front() : *own).service);
    });
  }

 private:
  struct ServerService {
    const Directive* server;
    PerWorker<SaleService> service;
  };

  PerWorker<SaleService> service_of(RouteBuilder& route) {
    services_.push_back(
        {route.block().enclosing("server"),
         SaleService::for_redis(redis_for(route.loader(), route.block(), Stored::sales), route.loader())});
    return services_.back().service;
  }

  std::vector<ServerService> services_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<FlashSales>(); }

}  // namespace sluice::features::seckill
