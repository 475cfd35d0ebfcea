#include "sluice/pipeline/feature.hpp"

#include "features/proxy/forward.hpp"
#include "features/proxy/health_check.hpp"
#include "features/proxy/record.hpp"
#include "features/proxy/upstream_catalog.hpp"

namespace sluice::features::proxy {
namespace {

class FixedProxy final : public Handler {
 public:
  FixedProxy(ProxySettings settings, const Destination& destination, Group group)
      : settings_(std::move(settings)), destination_(destination), group_(std::move(group)) {}

  Step run(Exchange& exchange) const override {
    return forward(exchange, settings_, destination_, exchange.local(group_.pool), group_.hash_key);
  }

 private:
  ProxySettings settings_;
  Destination destination_;
  Group group_;
};

class VariableProxy final : public Handler {
 public:
  VariableProxy(ProxySettings settings, Template url, std::string stand_in, const UpstreamCatalog& catalog,
                PerWorker<DynamicPools> pools)
      : settings_(std::move(settings)),
        url_(std::move(url)),
        stand_in_(std::move(stand_in)),
        catalog_(catalog),
        pools_(pools) {}

  Step run(Exchange& exchange) const override { return resolve_and_forward(exchange); }

 private:
  Task<Verdict> resolve_and_forward(Exchange& exchange) const {
    std::optional<Destination> destination = Destination::of(url_.render(exchange));
    const Group* block = destination ? catalog_.find_block(destination->authority) : nullptr;
    std::shared_ptr<UpstreamPool> pool;
    if (block) {
      pool = exchange.worker->share(block->pool);
    } else if (destination) {
      const std::optional<HostPort> address = HostPort::parse(destination->authority, destination->secure ? 443 : 80);
      if (address) pool = exchange.local(pools_).for_server(*address, stand_in_);
    }
    if (!pool) {
      exchange.log(Level::error, R"(the variables of "proxy_pass" do not make an http:// or https:// URL)");
      co_return exchange.fail(errors::internal);
    }
    destination->has_variables = true;
    const Template& hash_key = block ? block->hash_key : no_key_;
    const Verdict verdict = co_await forward(exchange, settings_, *destination, *pool, hash_key);
    co_return verdict;
  }

  ProxySettings settings_;
  Template url_;
  std::string stand_in_;
  Template no_key_;
  const UpstreamCatalog& catalog_;
  PerWorker<DynamicPools> pools_;
};

class Proxy final : public Feature, public StatusSource {
 public:
  void declare(Registry& registry) override {
    UpstreamCatalog::declare(registry);
    UpstreamTls::declare(registry);
    registry.directive({"proxy_ignore_headers", any_http_level, 1, DirectiveRule::many});
    registry.directive({"proxy_next_upstream", any_http_level, 1, DirectiveRule::many});
    registry.content_directive("proxy_pass", 1, 1);
    registry.directive({"proxy_set_header", any_http_level, 2, 2, true});
    registry.directive({"proxy_redirect", any_http_level, 1, 2, true});
    for (const auto* name : {"proxy_hide_header", "proxy_pass_header"}) {
      registry.directive({.name = name, .in = any_http_level, .repeats = true});
    }
    for (const auto* name : {"proxy_connect_timeout", "proxy_send_timeout", "proxy_read_timeout", "proxy_http_version",
                             "proxy_pass_request_body", "proxy_pass_request_headers", "proxy_ignore_client_abort",
                             "proxy_intercept_errors", "proxy_next_upstream_tries", "proxy_next_upstream_timeout"}) {
      registry.setting(name);
    }
    // Bodies always stream, so these have no effect.
    for (const auto* name :
         {"proxy_buffering", "proxy_request_buffering", "proxy_buffers", "proxy_buffer_size", "proxy_busy_buffers_size",
          "proxy_max_temp_file_size", "proxy_temp_path", "fastcgi_temp_path", "uwsgi_temp_path", "scgi_temp_path",
          "proxy_headers_hash_max_size", "proxy_headers_hash_bucket_size"}) {
      registry.directive({name, any_http_level, 1, DirectiveRule::many});
    }
    declare_variables(registry);
  }

  void configure(Loader& loader) override { catalog_.read_blocks(loader); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("proxy_pass");
    ProxySettings settings = settings_.read(route);
    if (const Directive* check = route.own("health_check"); check && !directive)
      check->fail(R"("health_check" needs a "proxy_pass" in its location)");
    if (!directive) return;
    route.redirect_to_trailing_slash();
    route.set_content(make_handler((*directive)[0], std::move(settings), route), *directive);
  }

  void report(nlohmann::json& status, Worker& /*worker*/) const override { catalog_.report(status); }

 private:
  RouteBuilder::HandlerPtr make_handler(const Argument& url, ProxySettings settings, RouteBuilder& route) {
    Loader& loader = route.loader();
    Template compiled = loader.compile(url);
    std::optional<Destination> destination = Destination::of(url.text());
    if (!destination && (compiled.constant() || !compiled.parts()[0].variable)) {
      url.fail_expecting("a URL that starts with http:// or https://");
    }
    if (!destination || destination->secure) settings.tls = UpstreamTls::read(route.block(), loader);
    route.inherited("proxy_ssl_name");
    if (!compiled.constant()) {
      if (const Directive* check = route.own("health_check"))
        check->fail(R"(with variables in "proxy_pass", "health_check" belongs in the upstream)");
      const auto pools = loader.per_worker<DynamicPools>("", [&metrics = loader.metrics()](Worker& worker) {
        return std::make_shared<DynamicPools>(worker.loop(), metrics);
      });
      return std::make_shared<VariableProxy>(std::move(settings), std::move(compiled),
                                             url.expansions().empty() ? "" : url.shown(), catalog_, pools);
    }
    if (!destination->uri.empty() && !route.location_path()) {
      url.fail(R"("proxy_pass" cannot have a URI part in a named location or one given by a regular expression)");
    }
    destination->location_path = route.location_path();
    const Argument authority =
        url.slice(destination->authority.data() - url.text().data(), destination->authority.size());
    Group group = catalog_.for_authority(authority, destination->secure ? 443 : 80, loader);
    if (group.hash) route.uses(*group.hash);
    for (const Directive* check : route.block().all("health_check"))
      add_health_check(*check, group.upstream, &url.directive(), loader);
    return std::make_shared<FixedProxy>(std::move(settings), *destination, std::move(group));
  }

  UpstreamCatalog catalog_;
  SettingsReader settings_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Proxy>(); }

}  // namespace sluice::features::proxy
