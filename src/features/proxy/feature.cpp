#include "features/proxy/http_protocol.hpp"
#include "sluice/pipeline/field_variables.hpp"
#include "sluice/upstream/pass_handler.hpp"

namespace sluice::features::proxy {
namespace {

Value forwarded_for_with_client(Exchange& exchange) {
  const Value earlier = joined_field(exchange.request.headers, "x_forwarded_for", exchange.arena);
  return earlier ? exchange.arena.join({*earlier, ", ", exchange.client.text}) : exchange.client.text;
}

class Proxy final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("proxy_pass", 1, 1);
    settings_.declare(registry);
    registry.variable("proxy_add_x_forwarded_for", {forwarded_for_with_client});
  }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("proxy_pass");
    ProxySettings settings = settings_.read(route);
    if (const Directive* check = route.own("health_check"); check && !directive)
      check->fail(R"("health_check" needs a "proxy_pass" in its location)");
    if (directive) upstream::set_pass<HttpProtocol>(*directive, std::move(settings), route, "proxy_");
  }

 private:
  SettingsReader settings_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Proxy>(); }

}  // namespace sluice::features::proxy
