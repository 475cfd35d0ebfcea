#include "sluice/feature.hpp"

#include "features/proxy/forward.hpp"
#include "features/proxy/record.hpp"
#include "features/proxy/upstream_catalog.hpp"

namespace sluice::features::proxy {
namespace {

class FixedProxy final : public Handler {
 public:
  FixedProxy(ProxySettings settings, const Destination& destination, PerWorker<UpstreamPool> pool)
      : settings_(std::move(settings)), destination_(destination), pool_(pool) {}

  Step run(Exchange& exchange) const override {
    return forward(exchange, settings_, destination_, exchange.local(pool_));
  }

 private:
  ProxySettings settings_;
  Destination destination_;
  PerWorker<UpstreamPool> pool_;
};

class VariableProxy final : public Handler {
 public:
  VariableProxy(ProxySettings settings, Template url, const UpstreamCatalog& catalog, PerWorker<DynamicPools> pools)
      : settings_(std::move(settings)), url_(std::move(url)), catalog_(catalog), pools_(pools) {}

  Step run(Exchange& exchange) const override { return resolve_and_forward(exchange); }

 private:
  Task<Verdict> resolve_and_forward(Exchange& exchange) const {
    std::optional<Destination> destination = Destination::of(url_.render(exchange));
    const std::shared_ptr<UpstreamPool> pool = destination ? pool_for(destination->authority, exchange) : nullptr;
    if (!pool) {
      exchange.log(Level::error, R"(the variables of "proxy_pass" do not make an http:// URL)");
      co_return exchange.fail(errors::internal);
    }
    destination->has_variables = true;
    const Verdict verdict = co_await forward(exchange, settings_, *destination, *pool);
    co_return verdict;
  }

  std::shared_ptr<UpstreamPool> pool_for(std::string_view authority, Exchange& exchange) const {
    if (const PerWorker<UpstreamPool>* block = catalog_.find_block(authority)) return exchange.worker->share(*block);
    const std::optional<HostPort> address = HostPort::parse(authority, 80);
    return address ? exchange.local(pools_).for_server(*address) : nullptr;
  }

  ProxySettings settings_;
  Template url_;
  const UpstreamCatalog& catalog_;
  PerWorker<DynamicPools> pools_;
};

class Proxy final : public Feature, public StatusSource {
 public:
  void declare(Registry& registry) override {
    registry.directive({.name = "upstream", .in = {"http"}, .repeats = true, .block = true});
    registry.directive({.name = "server", .in = {"upstream"}, .repeats = true});
    for (const auto* name : {"keepalive", "keepalive_requests", "keepalive_timeout"}) {
      registry.directive({name, {"upstream"}});
    }
    registry.content_directive("proxy_pass", 1, 1);
    registry.directive({"proxy_set_header", any_http_level, 2, 2, true});
    registry.directive({"proxy_redirect", any_http_level, 1, 2, true});
    for (const auto* name : {"proxy_hide_header", "proxy_pass_header"}) {
      registry.directive({.name = name, .in = any_http_level, .repeats = true});
    }
    for (const auto* name : {"proxy_connect_timeout", "proxy_send_timeout", "proxy_read_timeout", "proxy_http_version",
                             "proxy_pass_request_body", "proxy_pass_request_headers", "proxy_ignore_client_abort"}) {
      registry.setting(name);
    }
    // Bodies always stream, so these have no effect.
    for (const auto* name : {"proxy_buffering", "proxy_request_buffering", "proxy_buffers", "proxy_buffer_size",
                             "proxy_busy_buffers_size", "proxy_max_temp_file_size", "proxy_temp_path",
                             "proxy_headers_hash_max_size", "proxy_headers_hash_bucket_size"}) {
      registry.directive({name, any_http_level, 1, DirectiveRule::many});
    }
    declare_variables(registry);
  }

  void configure(Loader& loader) override { catalog_.read_blocks(loader); }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("proxy_pass");
    ProxySettings settings = settings_.read(route);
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
      url.fail_expecting("a URL that starts with http://");
    }
    if (!compiled.constant()) {
      const auto pools = loader.per_worker<DynamicPools>("", [&metrics = loader.metrics()](Worker& worker) {
        return std::make_shared<DynamicPools>(worker.loop(), metrics);
      });
      return std::make_shared<VariableProxy>(std::move(settings), std::move(compiled), catalog_, pools);
    }
    if (!destination->uri.empty() && !route.location_path()) {
      url.fail(R"("proxy_pass" cannot have a URI part in a named location or one given by a regular expression)");
    }
    destination->location_path = route.location_path();
    const Argument authority =
        url.slice(destination->authority.data() - url.text().data(), destination->authority.size());
    return std::make_shared<FixedProxy>(std::move(settings), *destination, catalog_.for_authority(authority, loader));
  }

  UpstreamCatalog catalog_;
  SettingsReader settings_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Proxy>(); }

}  // namespace sluice::features::proxy
