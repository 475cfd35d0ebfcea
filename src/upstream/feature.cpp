#include "upstream/feature.hpp"

#include "sluice/pipeline/resolver_settings.hpp"
#include "upstream/catalog.hpp"
#include "upstream/forward.hpp"
#include "upstream/health_check.hpp"
#include "upstream/record.hpp"

namespace sluice::upstream {
namespace {

constexpr std::size_t most_variable_pools = 256;
constexpr std::size_t most_idle_in_variable_pool = 16;

class FixedTarget final : public Target {
 public:
  explicit FixedTarget(ConfiguredGroup group) : group_(std::move(group)) {}

  Task<Verdict> forward(Exchange& exchange, const Destination& destination, const Protocol& protocol,
                        const Settings& settings) const override {
    return upstream::forward({exchange, destination, protocol, settings, exchange.local(group_.pool)}, group_);
  }

 private:
  ConfiguredGroup group_;
};

class VariableTarget final : public Target {
 public:
  VariableTarget(const Directive& pass, const UpstreamCatalog& catalog, PerWorker<DynamicPools> pools)
      : pass_(pass), stand_in_(pass[0].expansions().empty() ? "" : pass[0].shown()), catalog_(catalog), pools_(pools) {}

  Task<Verdict> forward(Exchange& exchange, const Destination& destination, const Protocol& protocol,
                        const Settings& settings) const override {
    const ConfiguredGroup* block = catalog_.find_block(destination.authority);
    std::shared_ptr<Pool> pool;
    if (block) {
      pool = exchange.worker->share(block->pool);
    } else if (const auto address = HostPort::parse(destination.authority, destination.secure ? 443 : 80)) {
      pool = exchange.local(pools_).for_server(*address, stand_in_);
    } else {
      exchange.log(Level::error, fmt::format(R"(the variables of "{}" do not make a server's address)", pass_.name));
      co_return exchange.fail(errors::internal);
    }
    const Task<Verdict> forwarding =
        upstream::forward({exchange, destination, protocol, settings, *pool}, block ? *block : no_block_);
    co_return co_await forwarding;
  }

 private:
  const Directive& pass_;
  std::string stand_in_;
  ConfiguredGroup no_block_;
  const UpstreamCatalog& catalog_;
  PerWorker<DynamicPools> pools_;
};

class UpstreamLayer final : public Feature, public Upstreams, public StatusSource {
 public:
  void declare(Registry& registry) override {
    UpstreamCatalog::declare(registry);
    registry.directive({"early_hints", any_http_level, 1, DirectiveRule::many, true});
    declare_variables(registry);
  }

  void configure(Loader& loader) override { catalog_.read_blocks(loader); }

  void compile(RouteBuilder& route) override {
    if (route.block().name == "http") catalog_.add_balancers(route.loader());
  }

  void start() override { catalog_.reset_servers(); }

  std::map<std::string, std::shared_ptr<ServerList>> server_lists() const override { return catalog_.server_lists(); }

  std::shared_ptr<const Target> fixed_target(const Argument& authority, bool secure, RouteBuilder& route) override {
    ConfiguredGroup group = catalog_.for_authority(authority, secure ? 443 : 80, route.loader());
    if (group.hash) route.uses(*group.hash);
    for (const Directive* check : route.block().all("health_check"))
      add_health_check(*check, group.upstream, &authority.directive(), route.loader());
    return std::make_shared<FixedTarget>(std::move(group));
  }

  std::shared_ptr<const Target> variable_target(const Directive& pass, RouteBuilder& route) override {
    if (const Directive* check = route.own("health_check"))
      check->fail(fmt::format(R"(with variables in "{}", "health_check" belongs in the upstream)", pass.name));
    Loader& loader = route.loader();
    // All such groups share one name, because clients may choose the address and metric labels must stay bounded.
    const GroupSettings pattern{"(variable)", {{.resolver = resolver_in(route.block())}}, most_idle_in_variable_pool};
    const auto pools =
        loader.per_worker<DynamicPools>(pattern.identity(), [&metrics = loader.metrics(), pattern](Worker& worker) {
          return std::make_shared<DynamicPools>(worker.loop(), metrics, pattern, most_variable_pools);
        });
    return std::make_shared<VariableTarget>(pass, catalog_, pools);
  }

  void report(nlohmann::json& status, Worker& /*worker*/) const override { catalog_.report(status); }

 private:
  UpstreamCatalog catalog_;
};

}  // namespace

std::string_view Destination::host_header() const {
  if (authority.starts_with("unix:")) return "localhost";
  return authority.ends_with(secure ? ":443" : ":80") ? authority.substr(0, authority.rfind(':')) : authority;
}

std::unique_ptr<Feature> create() { return std::make_unique<UpstreamLayer>(); }

}  // namespace sluice::upstream
