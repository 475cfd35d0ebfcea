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
    registry.content_directive("proxy_pass", 1, 1, {"location", "if", "limit_except"});
    settings_.declare(registry);
    registry.variable("proxy_add_x_forwarded_for", {forwarded_for_with_client});
    registry.variable("proxy_host", {[this](Exchange& exchange) -> Value {
                        const std::optional<ProxyUrl> url = url_of(exchange);
                        return url ? Value{url->host_header()} : std::nullopt;
                      }});
    registry.variable("proxy_port", {[this](Exchange& exchange) -> Value {
                        const std::optional<ProxyUrl> url = url_of(exchange);
                        const std::optional<HostPort> server =
                            url ? HostPort::parse(url->authority, url->secure ? 443 : 80) : std::nullopt;
                        return server && server->port != 0 ? Value{exchange.arena.keep_integer(server->port)}
                                                           : std::nullopt;
                      }});
  }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("proxy_pass");
    ProxySettings settings = settings_.read(route);
    if (const Directive* check = route.own("health_check"); check && !directive)
      check->fail(R"("health_check" needs a "proxy_pass" in its location)");
    if (!directive) return;
    for (const Template::Part& part : (urls_[&route.block()] = route.loader().compile((*directive)[0])).parts()) {
      if (part.variable && (part.variable->name == "proxy_host" || part.variable->name == "proxy_port"))
        directive->fail(R"("proxy_pass" cannot be made from itself)");
    }
    upstream::set_pass<HttpProtocol>(*directive, std::move(settings), route, "proxy_");
  }

 private:
  std::optional<ProxyUrl> url_of(Exchange& exchange) const {
    const auto url = urls_.find(&exchange.block());
    return url == urls_.end() ? std::nullopt : ProxyUrl::of(url->second.render(exchange));
  }

  SettingsReader settings_;
  std::map<const Directive*, Template> urls_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Proxy>(); }

}  // namespace sluice::features::proxy
