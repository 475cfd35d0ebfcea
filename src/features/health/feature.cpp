#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "sluice/pipeline/admin.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::health {
namespace {

// Removes everything that could reveal an address: certificates, servers, causes, warnings, and upstreams named by
// their address.
nlohmann::json public_part(nlohmann::json status) {
  status.erase("certificates");
  for (auto& [group, members] : status.items()) {
    if (!members.is_object()) continue;
    nlohmann::json shown = nlohmann::json::object();
    for (auto& [name, member] : members.items()) {
      if (member.value("is_address", false)) continue;
      for (const char* detail : {"servers", "cause", "warnings"}) member.erase(detail);
      shown[name] = member;
    }
    members = shown;
  }
  return status;
}

// Redis and upstreams are reported but do not change the status. Otherwise a Redis failure would make a load balancer
// drop every gateway, and turn a degraded service into an outage.
class Report final : public Handler {
 public:
  explicit Report(const Loader& loader)
      : sources_(loader.providers<StatusSource>()), admins_(loader.providers<AdminAccess>()) {}

  Step run(Exchange& exchange) const override {
    exchange.response.headers.set("Cache-Control", "no-store");
    if (exchange.worker->draining())
      return exchange.fail({503, "draining", "the gateway is shutting down", Fault::gateway});
    nlohmann::json status{{"status", "ok"}};
    for (const StatusSource* source : sources_) source->report(status, *exchange.worker);
    const auto is_admin = [&exchange](const AdminAccess* admin) { return admin->has_admin_token(exchange); };
    return exchange.respond_data(std::ranges::any_of(admins_, is_admin) ? status : public_part(status));
  }

 private:
  std::vector<StatusSource*> sources_;
  std::vector<AdminAccess*> admins_;
};

class Health final : public Feature {
 public:
  void declare(Registry& registry) override { registry.content_directive("health", 0, 0); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("health");
    if (directive) route.set_content(std::make_shared<Report>(route.loader()), *directive);
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Health>(); }

}  // namespace sluice::features::health
