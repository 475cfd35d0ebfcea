#include "sluice/pipeline/feature.hpp"

#include "features/admin/fleet_routes.hpp"
#include "features/admin/handler.hpp"
#include "features/admin/named_tokens.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/route_metrics.hpp"

namespace sluice::features::admin {
namespace {

constexpr std::uint64_t largest_upload = 1024 * 1024 * 1024;

class LeaveOutOfTraffic final : public LogHandler {
 public:
  explicit LeaveOutOfTraffic(Traffic& traffic) : traffic_(traffic) {}

  void run(Exchange& exchange) const override {
    if (!exchange.parent && !exchange.is_background) traffic_.leave_out(exchange.response.status);
  }

 private:
  Traffic& traffic_;
};

class Admin final : public Feature, public AdminAccess {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("admin", 0, 0);
    registry.directive({"admin_token", {"http"}});
    registry.setting("admin_traffic");
  }

  void configure(Loader& loader) override {
    token_.configure(loader);
    // A public route may be sent bearer tokens that are meant for something else, which must not lock the API.
    api_guesses_ = loader.shared<GuessLimit>("api", [] { return std::make_shared<GuessLimit>(); });
    public_guesses_ = loader.shared<GuessLimit>("public", [] { return std::make_shared<GuessLimit>(); });
    if (!loader.everywhere("admin").empty()) configure_api(loader);
  }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("admin");
    if (!route.flag("admin_traffic", !directive) && fleet_ && route.block().name != "http") {
      route.on_log(std::make_shared<LeaveOutOfTraffic>(fleet_->traffic));
      left_out_routes_.insert(route_labels(route.whole_block()));
    }
    if (!directive) return;
    const std::optional<std::string_view> location = route.location_path();
    if (!location || route.whole_block()[0].text().starts_with('=')) {
      directive->fail(R"("admin" needs a prefix location, such as "location /admin/")");
    }
    route.redirect_to_trailing_slash();
    route.expects_large_bodies(largest_upload);
    route.set_content(
        std::make_shared<AdminHandler>(*location, AdminHandler::Parts{token_, *api_guesses_, redis_, *api_}),
        *directive);
  }

  bool has_admin_token(const Exchange& exchange) const override {
    if (bearer_token(exchange.request.headers).empty() ||
        public_guesses_->wait_for(exchange.client.address) > Duration{0})
      return false;
    const bool is_right = token_.is_in(exchange.request.headers);
    if (!is_right) public_guesses_->count_wrong(exchange.client.address);
    return is_right;
  }

  void start() override {
    token_.start();
    if (fleet_) fleet_->traffic.leave_out_routes(left_out_routes_);
  }

 private:
  void configure_api(Loader& loader) {
    const RedisHandle redis = redis_for(loader, *loader.everywhere("admin")[0]->parent);
    redis_ = redis.client;
    status_ = std::make_shared<GatewayStatus>(loader);
    fleet_ = loader.shared<FleetReporter::Shared>(
        "", [&loader] { return std::make_shared<FleetReporter::Shared>(loader.metrics()); });
    // A reporter uses its own configuration's features, so no other configuration may be given it.
    loader.per_worker<FleetReporter>(
        to_hex(random_bytes(16)), [client = redis_, status = status_, fleet = fleet_](Worker& worker) {
          return std::make_shared<FleetReporter>(worker, worker.share(client), status, fleet);
        });

    api_.emplace(loader.per_worker<AuditLog>(redis.identity, [client = redis_](Worker& worker) {
      return std::make_shared<AuditLog>(worker.loop(), worker.share(client));
    }));
    std::vector<std::string_view> roles{full_role, read_only_role};
    for (const AdminRoutes* provider : loader.providers<AdminRoutes>()) {
      api_->add(provider->admin_routes(), provider->admin_role());
      if (!provider->admin_role().empty()) roles.push_back(provider->admin_role());
    }
    api_->add(fleet_routes(redis_, *status_, fleet_->traffic), "");
    api_->add(token_routes(redis_, roles), full_role);
  }

  Token token_;
  std::shared_ptr<GuessLimit> api_guesses_;
  std::shared_ptr<GuessLimit> public_guesses_;
  PerWorker<Redis> redis_;
  std::shared_ptr<const GatewayStatus> status_;
  std::shared_ptr<FleetReporter::Shared> fleet_;
  std::set<Labels> left_out_routes_;
  std::optional<Api> api_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Admin>(); }

}  // namespace sluice::features::admin
