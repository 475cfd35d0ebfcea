#include "sluice/pipeline/feature.hpp"

#include <array>
#include <future>

#include <fmt/core.h>

#include "features/lua/directives.hpp"
#include "features/lua/handshake_hook.hpp"
#include "features/lua/location_config_loader.hpp"
#include "features/lua/missing_modules.hpp"
#include "features/lua/phase_handlers.hpp"
#include "features/lua/reply_filters.hpp"
#include "features/lua/shared_dict.hpp"
#include "features/lua/vm.hpp"
#include "sluice/upstream/upstreams.hpp"

namespace sluice::features::lua {
namespace {

// These are declared so that their error message does not suggest another phase's directive.
constexpr std::string_view unsupported_directives[] = {
    "ssl_session_fetch_by_lua_block", "ssl_session_fetch_by_lua_file", "ssl_session_store_by_lua_block",
    "ssl_session_store_by_lua_file"};

// Refuses a rewrite-phase script that reads the client's identity, because it runs before authentication. Only inline
// code can be checked.
void refuse_early_identity(const Directive& script, RouteBuilder& route) {
  const Sources checks = checks_in(route.block(), route.loader());
  for (const auto& [name, kind] :
       {std::pair{"jwt_claim_", source::token}, std::pair{"api_key_name", source::api_key}}) {
    const auto reads_it = [sought = std::string{"ngx.var."} + name](const Argument& word) {
      return word.text().find(sought) != std::string::npos;
    };
    if ((checks & kind) == 0 || std::ranges::none_of(script.args, reads_it)) continue;
    script.fail(fmt::format(R"("{}" reads "${}" too early: it runs before authentication; use "access_by_lua")",
                            script.name, name));
  }
}

class Lua final : public Feature, public Authenticator, public RewriteSteps, public upstream::Balancers {
 public:
  void declare(Registry& registry) override {
    declare_script_directives(registry);
    registry.directive({"lua_shared_dict", {"http"}, 2, 2, true});
    for (const auto* name :
         {"lua_package_path", "lua_package_cpath", "lua_max_memory", "lua_max_run_time", "lua_max_pending_timers",
          "lua_max_running_timers", "lua_regex_cache_max_entries", "lua_regex_match_limit", "lua_capture_error_log"}) {
      registry.directive({name, {"http"}});
    }
    LocationConfigLoader::declare(registry);
    for (const std::string_view name : unsupported_directives) {
      const bool is_block = name.ends_with("_block");
      registry.directive({name, {"http"}, 0, is_block ? 0U : 1U, true, is_block});
    }
    registry.directive({"env", {"main"}, 1, 1, true});
    for (const auto* without_effect :
         {"lua_socket_buffer_size", "lua_socket_send_lowat", "lua_http10_buffering", "lua_load_resty_core",
          "lua_malloc_trim", "lua_sa_restart", "lua_thread_cache_max_entries", "rewrite_by_lua_no_postpone",
          "access_by_lua_no_postpone"}) {
      registry.setting(without_effect);
    }
  }

  void define(Loader& loader) override {
    for (const std::string_view name : directives_of(Phase::set)) {
      for (const Directive* set : loader.everywhere(name)) loader.define_variable((*set)[0]);
    }
  }

  void configure(Loader& loader) override {
    for (const std::string_view name : unsupported_directives) {
      for (const Directive* directive : loader.everywhere(name))
        directive->fail(fmt::format(R"("{}" is not supported by Sluice)", name));
    }
    for (const auto* name : {"rewrite_by_lua_no_postpone", "access_by_lua_no_postpone"}) {
      for (const Directive* directive : loader.everywhere(name)) {
        if ((*directive)[0].flag()) directive->fail(fmt::format(R"("{} on" is not supported by Sluice)", name));
      }
    }
    for (const Directive* variable : loader.everywhere("env")) {
      std::string_view value = (*variable)[0].text();
      if (value.find('=') == std::string_view::npos) continue;
      const std::string name{take_until(value, '=')};
      config_->environment[name] = value;
    }
    read_limits(loader);
    read_dicts(loader);
    read_scripts(loader);
    if (config_->scripts.empty()) return;
    config_->prefix = loader.prefix();
    config_->workers = loader.workers();
    config_->find_variable = loader.variable_finder();
    config_->worker_pids.resize(loader.workers());
    config_->connect_to_sql = loader.providers<SqlClient>().front()->sql_connector();
    warn_of_missing_modules(config_, scripts_in_order_, loader);
    watchdog_ = loader.shared<std::optional<Watchdog>>("", [] { return std::make_shared<std::optional<Watchdog>>(); });
    const auto newest = loader.per_worker<NewestVm>("", [](Worker&) { return std::make_shared<NewestVm>(); });
    // Every reload creates new VMs, so that edited modules are read again.
    static std::uint64_t loads = 0;
    worker_vm_ = loader.per_worker<WorkerVm>(std::to_string(++loads),
                                             [prepared = prepared_, config = config_, newest](Worker& worker) {
                                               return attach_worker_vm(worker, *prepared, config, worker.share(newest));
                                             });
  }

  Sources checks_in(const Directive& block) const override {
    return nearest_script(block, Phase::access) ? source::script : 0;
  }

  void compile(RouteBuilder& route) override {
    if (route.block().name == "http") {
      config_->http_location = locations_.of(route, config_->init_worker != nullptr);
      config_->upstreams = upstream::upstreams(route.loader()).server_lists();
      return;
    }
    locations_.of(route, false);
    if (route.block().name == "server") compile_server(route);
    if (const auto bound = bind_script(Phase::rewrite, route)) {
      if (route.block().name != "server") refuse_early_identity(*nearest_script(route.block(), Phase::rewrite), route);
      route.on_rewrite(make_handler(*bound));
    }
    if (const auto bound = bind_script(Phase::access, route)) {
      route.authorize(make_handler(*bound), *nearest_script(route.block(), Phase::access), AccessStage::identified);
    }
    if (const Directive* content = script_in(route.content_block(), Phase::content)) {
      route.set_content(make_handler(bind_script(*content, route)), *content);
    }
    if (const auto bound = bind_script(Phase::header_filter, route))
      route.add_filter(FilterStage::headers, make_header_filter(*bound));
    if (const auto bound = bind_script(Phase::body_filter, route))
      route.add_filter(FilterStage::transform, make_body_filter(*bound));
    if (const auto bound = bind_script(Phase::log, route)) route.on_log(make_log_handler(*bound));
  }

  std::shared_ptr<const upstream::Balancer> balancer_of(const Directive& block) override {
    const Directive* script = script_in(block, Phase::balancer);
    return script ? make_balancer({config_, *scripts_.at(script), config_->http_location, worker_vm_}) : nullptr;
  }

  RewriteStep rewrite_step(const Directive& directive, RouteBuilder& route) override {
    if (!directive.name.starts_with("set_by_lua")) return nullptr;
    std::vector<Template> arguments;
    for (const Argument& word : std::span{directive.args}.subspan(2)) arguments.push_back(route.loader().compile(word));
    refuse_early_identity(directive, route);
    return make_assignment(bind_script(directive, route), route.loader().define_variable(directive[0]),
                           std::move(arguments));
  }

  // init_by_lua runs here so that its failure rejects the configuration, and so that it blocks no worker.
  void start() override {
    if (config_->scripts.empty()) return;
    if (!*watchdog_) watchdog_->emplace();
    config_->watchdog = {watchdog_, &**watchdog_};
    if (config_->captured_log) copy_error_logs_to(config_->captured_log);
    // StackGuard cannot protect the main thread.
    std::async(std::launch::async, [this] { prepare_vms(); }).get();
  }

 private:
  void prepare_vms() {
    for (std::size_t i = 0; i < config_->workers; ++i) {
      const std::shared_ptr<Vm>& vm = prepared_->ready.emplace_back(std::make_shared<Vm>(config_, i == 0));
      if (const std::optional<std::string> failure = vm->run_init_script(config_->init)) throw ConfigError{*failure};
    }
  }

  void compile_server(RouteBuilder& route) {
    if (const auto bound = bind_script(Phase::ssl_client_hello, route))
      route.on_tls_step(TlsStep::client_hello, make_handshake_hook(*bound));
    if (const auto bound = bind_script(Phase::ssl_certificate, route))
      route.on_tls_step(TlsStep::certificate, make_handshake_hook(*bound));
    if (const auto bound = bind_script(Phase::server_rewrite, route))
      route.on_arrival(make_handler(*bound), ArrivalStage::script);
  }

  void read_limits(const Loader& loader) {
    const Directive& http = loader.http();
    MainConfig& config = *config_;
    if (const Argument* path = http.value("lua_package_path")) config.package_path = path->text();
    if (const Argument* path = http.value("lua_package_cpath")) config.package_cpath = path->text();
    if (const Argument* size = http.value("lua_max_memory")) {
      config.max_memory = size->size();
      if (config.max_memory < 4 * 1024 * 1024) size->fail_expecting("a size of at least 4m");
    }
    if (const Argument* size = http.value("lua_capture_error_log")) {
      if (size->size() < 4096) size->fail_expecting("a size of at least 4k");
      config.captured_log = std::make_shared<CapturedLog>(size->size());
    }
    if (const Argument* time = http.value("lua_max_run_time")) {
      config.max_run_time = time->duration();
      if (config.max_run_time < Duration{100}) time->fail_expecting("a time of at least 100ms");
    }
    if (const Argument* maximum = http.value("lua_max_pending_timers"))
      config.max_pending_timers = maximum->integer(1, 10'000'000);
    if (const Argument* maximum = http.value("lua_max_running_timers"))
      config.max_running_timers = maximum->integer(1, 10'000'000);
    if (const Argument* maximum = http.value("lua_regex_cache_max_entries")) {
      config.regex_cache_max_entries = maximum->integer(0, 1'000'000);
    }
    if (const Argument* maximum = http.value("lua_regex_match_limit"))
      config.match_limit = maximum->integer(0, 1'000'000'000);
  }

  void read_dicts(Loader& loader) {
    Named<bool> names{"lua_shared_dict"};
    for (const Directive* directive : loader.http().all("lua_shared_dict")) {
      const Argument& name = (*directive)[0];
      const std::uint64_t size = (*directive)[1].size();
      if (name.text().empty()) name.fail_expecting("a name");
      if (size < 8 * 1024) (*directive)[1].fail_expecting("a size of at least 8k");
      names.add(name, true);
      config_->dicts[name.text()] = loader.shared<SharedDict>(fmt::format("{} {}", size, name.text()),
                                                              [size] { return std::make_shared<SharedDict>(size); });
    }
  }

  void read_scripts(Loader& loader) {
    for (const Phase phase : script_phases()) {
      for (const std::string_view name : directives_of(phase)) {
        for (const Directive* directive : loader.everywhere(name)) {
          const Script& script = config_->scripts.emplace_back(*directive, phase, config_->scripts.size(), loader);
          scripts_[directive] = &script;
          scripts_in_order_.emplace_back(directive, &script);
          config_->has_log_script |= phase == Phase::log;
          for (const auto* quoted : {"\"sluice\"", "'sluice'"}) {
            locations_.wants_redis |= script.chunk && script.chunk->code.find(quoted) != std::string::npos;
          }
        }
      }
    }
    if (const Directive* init = script_in(loader.http(), Phase::init)) config_->init = scripts_.at(init);
    if (const Directive* init = script_in(loader.http(), Phase::init_worker)) config_->init_worker = scripts_.at(init);
    if (const Directive* exit = script_in(loader.http(), Phase::exit_worker)) config_->exit_worker = scripts_.at(exit);
    for (const Directive* cache : loader.everywhere("lua_code_cache")) {
      if (!(*cache)[0].flag()) loader.warn(*cache, R"("lua_code_cache off" makes every request slow)");
    }
  }

  std::optional<BoundScript> bind_script(Phase phase, RouteBuilder& route) {
    const Directive* directive = nearest_script(route.block(), phase);
    return directive ? std::optional{bind_script(*directive, route)} : std::nullopt;
  }

  BoundScript bind_script(const Directive& directive, RouteBuilder& route) {
    route.uses(directive);
    return {config_, *scripts_.at(&directive), locations_.of(route, true), worker_vm_};
  }

  std::shared_ptr<MainConfig> config_ = std::make_shared<MainConfig>();
  std::shared_ptr<PreparedVms> prepared_ = std::make_shared<PreparedVms>();
  // The thread starts with the first configuration that serves requests.
  std::shared_ptr<std::optional<Watchdog>> watchdog_;
  PerWorker<WorkerVm> worker_vm_;
  std::map<const Directive*, const Script*> scripts_;
  std::vector<std::pair<const Directive*, const Script*>> scripts_in_order_;
  LocationConfigLoader locations_{*config_};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Lua>(); }

}  // namespace sluice::features::lua
