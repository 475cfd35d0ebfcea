#include "features/proxy/http_protocol.hpp"
#include "sluice/pipeline/field_variables.hpp"

namespace sluice::features::proxy {
namespace {

using TargetPtr = std::shared_ptr<const upstream::Target>;

class FixedProxy final : public Handler {
 public:
  FixedProxy(ProxySettings settings, const ProxyUrl& url, TargetPtr target)
      : settings_(std::move(settings)), url_(url), target_(std::move(target)) {}

  Step run(Exchange& exchange) const override { return target_->forward(exchange, url_, protocol_, settings_); }

 private:
  ProxySettings settings_;
  ProxyUrl url_;
  HttpProtocol protocol_{settings_, url_};
  TargetPtr target_;
};

class VariableProxy final : public Handler {
 public:
  VariableProxy(ProxySettings settings, Template url, TargetPtr target)
      : settings_(std::move(settings)), url_(std::move(url)), target_(std::move(target)) {}

  Step run(Exchange& exchange) const override { return forward(exchange); }

 private:
  Task<Verdict> forward(Exchange& exchange) const {
    std::optional<ProxyUrl> url = ProxyUrl::of(url_.render(exchange));
    if (!url) {
      exchange.log(Level::error, R"(the variables of "proxy_pass" do not make an http:// or https:// URL)");
      co_return exchange.fail(errors::internal);
    }
    url->has_variables = true;
    const HttpProtocol protocol{settings_, *url};
    co_return co_await target_->forward(exchange, *url, protocol, settings_);
  }

  ProxySettings settings_;
  Template url_;
  TargetPtr target_;
};

Value forwarded_for_with_client(Exchange& exchange) {
  const Value earlier = joined_field(exchange.request.headers, "x_forwarded_for", exchange.arena);
  return earlier ? exchange.arena.join({*earlier, ", ", exchange.client.text}) : exchange.client.text;
}

RouteBuilder::HandlerPtr make_handler(const Argument& written, ProxySettings settings, RouteBuilder& route) {
  Loader& loader = route.loader();
  Template compiled = loader.compile(written);
  std::optional<ProxyUrl> url = ProxyUrl::of(written.text());
  if (!url && (compiled.constant() || !compiled.parts()[0].variable))
    written.fail_expecting("a URL that starts with http:// or https://");
  if (!url || url->secure) settings.tls = upstream::UpstreamTls::read(route.block(), "proxy_", loader);
  route.inherited("proxy_ssl_name");
  if (!compiled.constant()) {
    return std::make_shared<VariableProxy>(std::move(settings), std::move(compiled),
                                           upstream::upstreams(loader).variable_target(written.directive(), route));
  }
  if (!url->uri.empty() && !route.location_path())
    written.fail(R"("proxy_pass" cannot have a URI part in a named location or one given by a regular expression)");
  url->location_path = route.location_path();
  const Argument authority = written.slice(url->authority.data() - written.text().data(), url->authority.size());
  return std::make_shared<FixedProxy>(std::move(settings), *url,
                                      upstream::upstreams(loader).fixed_target(authority, url->secure, route));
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
    if (!directive) return;
    route.redirect_to_trailing_slash();
    route.set_content(make_handler((*directive)[0], std::move(settings), route), *directive);
  }

 private:
  SettingsReader settings_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Proxy>(); }

}  // namespace sluice::features::proxy
