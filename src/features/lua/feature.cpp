#include "sluice/pipeline/feature.hpp"

#include <array>

#include "features/lua/handlers.hpp"
#include "features/lua/shared_dict.hpp"
#include "features/lua/sites.hpp"
#include "features/lua/timers.hpp"
#include "features/lua/vm.hpp"

namespace sluice::features::lua {
namespace {

struct Family {
  Phase phase;
  std::array<std::string_view, 3> names;  // for a string, a block and a file
};

constexpr Family families[] = {
    {Phase::init, {"init_by_lua", "init_by_lua_block", "init_by_lua_file"}},
    {Phase::init_worker, {"init_worker_by_lua", "init_worker_by_lua_block", "init_worker_by_lua_file"}},
    {Phase::set, {"set_by_lua", "set_by_lua_block", "set_by_lua_file"}},
    {Phase::rewrite, {"rewrite_by_lua", "rewrite_by_lua_block", "rewrite_by_lua_file"}},
    {Phase::access, {"access_by_lua", "access_by_lua_block", "access_by_lua_file"}},
    {Phase::content, {"content_by_lua", "content_by_lua_block", "content_by_lua_file"}},
    {Phase::header_filter, {"header_filter_by_lua", "header_filter_by_lua_block", "header_filter_by_lua_file"}},
    {Phase::log, {"log_by_lua", "log_by_lua_block", "log_by_lua_file"}},
};

// They are known, so that the error does not suggest another phase in their place.
constexpr std::string_view left_out[] = {
    "body_filter_by_lua",      "body_filter_by_lua_block",     "body_filter_by_lua_file",    "balancer_by_lua_block",
    "balancer_by_lua_file",    "server_rewrite_by_lua_block",  "server_rewrite_by_lua_file", "exit_worker_by_lua_block",
    "exit_worker_by_lua_file", "ssl_certificate_by_lua_block", "ssl_certificate_by_lua_file"};

constexpr const Family& family_of(Phase phase) { return families[static_cast<std::size_t>(phase)]; }

std::vector<std::string_view> homes_of(Phase phase) {
  if (phase == Phase::init || phase == Phase::init_worker) return {"http"};
  if (phase == Phase::set) return {"server", "location", "if"};
  return phase == Phase::content ? std::vector<std::string_view>{"location"} : any_http_level;
}

// Null if the block has no script for the phase.
const Directive* script_in(const Directive& block, Phase phase) {
  const Directive* found = nullptr;
  for (const std::string_view name : family_of(phase).names) {
    const Directive* directive = block.find(name);
    if (directive && found) {
      directive->fail(
          fmt::format(R"("{}" cannot share a block with "{}" at {})", name, found->name, found->position.text()));
    }
    if (directive) found = directive;
  }
  return found;
}

// A script of the rewrite phase runs before its location's authentication. Only inline code can be searched.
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

// The states that start() has made, until the workers take them.
struct Stock {
  std::mutex mutex;
  std::deque<std::shared_ptr<Vm>> ready;
  int taken = 0;
};

// A worker's newest state, whatever the configuration.
using Newest = std::weak_ptr<Vm>;

std::shared_ptr<Tenancy> move_in(Worker& worker, Stock& stock, const std::shared_ptr<const Program>& program,
                                 Newest& newest) {
  const std::lock_guard lock{stock.mutex};
  auto tenancy = std::make_shared<Tenancy>();
  if (stock.ready.empty()) {
    // A worker that a reload has made spare serves its connections to their end.
    stock.ready.push_back(std::make_shared<Vm>(program, false));
    if (const auto failure = stock.ready.back()->prepare(program->init)) log_message(Level::error, *failure);
  }
  stock.ready.front()->attach(worker, stock.taken++);
  tenancy->vm = std::move(stock.ready.front());
  stock.ready.pop_front();
  if (const std::shared_ptr<Vm> previous = std::exchange(newest, tenancy->vm).lock()) previous->timers().hurry();
  tenancy->vm->prepare(program->init_worker);
  return tenancy;
}

class Lua final : public Feature, public Authenticator, public RewriteSteps {
 public:
  void declare(Registry& registry) override {
    for (const Family& family : families) {
      const bool is_set = family.phase == Phase::set;
      const std::size_t least = is_set ? 2 : 1;
      const std::size_t most = is_set ? DirectiveRule::many : 1;
      const std::vector<std::string_view> homes = homes_of(family.phase);
      registry.directive({family.names[0], homes, least, most, is_set});
      registry.directive({family.names[1], homes, least - 1, least - 1, is_set, true});
      registry.directive({family.names[2], homes, least, most, is_set});
    }
    registry.directive({"lua_shared_dict", {"http"}, 2, 2, true});
    for (const auto* name :
         {"lua_package_path", "lua_package_cpath", "lua_max_memory", "lua_max_run_time", "lua_max_pending_timers",
          "lua_max_running_timers", "lua_regex_cache_max_entries", "lua_regex_match_limit"}) {
      registry.directive({name, {"http"}});
    }
    Sites::declare(registry);
    for (const std::string_view name : left_out) {
      const bool is_block = name.ends_with("_block");
      registry.directive({name, {"http", "server", "location", "upstream"}, 0, is_block ? 0U : 1U, true, is_block});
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
    for (const std::string_view name : family_of(Phase::set).names) {
      for (const Directive* set : loader.everywhere(name)) loader.define_variable((*set)[0]);
    }
  }

  void configure(Loader& loader) override {
    for (const std::string_view name : left_out) {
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
      program_->environment[name] = value;
    }
    read_limits(loader);
    read_dicts(loader);
    read_scripts(loader);
    if (program_->scripts.empty()) return;
    program_->prefix = loader.prefix();
    program_->workers = loader.workers();
    program_->find_variable = loader.variable_finder();
    overseer_ = loader.shared<std::optional<Overseer>>("", [] { return std::make_shared<std::optional<Overseer>>(); });
    const auto newest = loader.per_worker<Newest>("", [](Worker&) { return std::make_shared<Newest>(); });
    // No state outlives a reload, so that edited modules are read again.
    static std::uint64_t loads = 0;
    tenancy_ = loader.per_worker<Tenancy>(std::to_string(++loads),
                                          [stock = stock_, program = program_, newest](Worker& worker) {
                                            return move_in(worker, *stock, program, worker.get(newest));
                                          });
  }

  Sources checks_in(const Directive& block) const override {
    return nearest_script(block, Phase::access) ? source::script : 0;
  }

  void compile(RouteBuilder& route) override {
    if (route.block().name == "http") {
      program_->http_site = sites_.of(route, program_->init_worker != nullptr);
      return;
    }
    sites_.of(route, false);
    if (const auto placement = place(Phase::rewrite, route)) {
      if (route.block().name == "location")
        refuse_early_identity(*nearest_script(route.block(), Phase::rewrite), route);
      route.on_rewrite(make_handler(*placement));
    }
    if (const auto placement = place(Phase::access, route)) {
      route.guard(make_handler(*placement), *nearest_script(route.block(), Phase::access));
    }
    if (const Directive* content = script_in(route.block(), Phase::content)) {
      route.set_content(make_handler(place(*content, route)), *content);
    }
    if (const auto placement = place(Phase::header_filter, route))
      route.add_filter(FilterStage::headers, make_header_filter(*placement));
    if (const auto placement = place(Phase::log, route)) route.on_log(make_log_handler(*placement));
  }

  RewriteStep rewrite_step(const Directive& directive, RouteBuilder& route) override {
    if (!directive.name.starts_with("set_by_lua")) return nullptr;
    std::vector<Template> arguments;
    for (const Argument& word : std::span{directive.args}.subspan(2)) arguments.push_back(route.loader().compile(word));
    refuse_early_identity(directive, route);
    return make_assignment(place(directive, route), route.loader().define_variable(directive[0]), std::move(arguments));
  }

  // Running init_by_lua here lets its failure refuse the configuration, and holds up no worker.
  void start() override {
    if (program_->scripts.empty()) return;
    if (!*overseer_) overseer_->emplace();
    program_->overseer = {overseer_, &**overseer_};
    for (std::size_t i = 0; i < program_->workers; ++i) {
      const std::shared_ptr<Vm>& vm = stock_->ready.emplace_back(std::make_shared<Vm>(program_, i == 0));
      if (const std::optional<std::string> failure = vm->prepare(program_->init)) throw ConfigError{*failure};
    }
  }

 private:
  void read_limits(const Loader& loader) {
    const Directive& http = loader.http();
    Program& program = *program_;
    if (const Argument* path = http.value("lua_package_path")) program.package_path = path->text();
    if (const Argument* path = http.value("lua_package_cpath")) program.package_cpath = path->text();
    if (const Argument* size = http.value("lua_max_memory")) {
      program.most_memory = size->size();
      if (program.most_memory < 4 * 1024 * 1024) size->fail_expecting("a size of at least 4m");
    }
    if (const Argument* time = http.value("lua_max_run_time")) {
      program.longest_turn = time->duration();
      if (program.longest_turn < Duration{100}) time->fail_expecting("a time of at least 100ms");
    }
    if (const Argument* most = http.value("lua_max_pending_timers"))
      program.most_pending_timers = most->integer(1, 10'000'000);
    if (const Argument* most = http.value("lua_max_running_timers"))
      program.most_running_timers = most->integer(1, 10'000'000);
    if (const Argument* most = http.value("lua_regex_cache_max_entries")) {
      program.most_cached_patterns = most->integer(0, 1'000'000);
    }
    if (const Argument* most = http.value("lua_regex_match_limit"))
      program.match_limit = most->integer(0, 1'000'000'000);
  }

  void read_dicts(Loader& loader) {
    Named<bool> names{"lua_shared_dict"};
    for (const Directive* directive : loader.http().all("lua_shared_dict")) {
      const Argument& name = (*directive)[0];
      const std::uint64_t size = (*directive)[1].size();
      if (name.text().empty()) name.fail_expecting("a name");
      if (size < 8 * 1024) (*directive)[1].fail_expecting("a size of at least 8k");
      names.add(name, true);
      program_->dicts[name.text()] = loader.shared<SharedDict>(fmt::format("{} {}", size, name.text()),
                                                               [size] { return std::make_shared<SharedDict>(size); });
    }
  }

  void read_scripts(Loader& loader) {
    for (const Family& family : families) {
      for (const std::string_view name : family.names) {
        for (const Directive* directive : loader.everywhere(name)) {
          const Script& script =
              program_->scripts.emplace_back(*directive, family.phase, program_->scripts.size(), loader);
          scripts_[directive] = &script;
          for (const auto* quoted : {"\"sluice\"", "'sluice'"}) {
            sites_.wants_redis |= script.chunk && script.chunk->code.find(quoted) != std::string::npos;
          }
        }
      }
    }
    if (const Directive* init = script_in(loader.http(), Phase::init)) program_->init = scripts_.at(init);
    if (const Directive* init = script_in(loader.http(), Phase::init_worker)) program_->init_worker = scripts_.at(init);
    for (const Directive* cache : loader.everywhere("lua_code_cache")) {
      if (!(*cache)[0].flag()) loader.warn(*cache, R"("lua_code_cache off" makes every request slow)");
    }
  }

  static const Directive* nearest_script(const Directive& block, Phase phase) {
    const Directive* own = script_in(block, phase);
    return own || !block.parent ? own : nearest_script(*block.parent, phase);
  }

  std::optional<Placement> place(Phase phase, RouteBuilder& route) {
    const Directive* directive = nearest_script(route.block(), phase);
    return directive ? std::optional{place(*directive, route)} : std::nullopt;
  }

  Placement place(const Directive& directive, RouteBuilder& route) {
    route.uses(directive);
    return {program_, *scripts_.at(&directive), sites_.of(route, true), tenancy_};
  }

  std::shared_ptr<Program> program_ = std::make_shared<Program>();
  std::shared_ptr<Stock> stock_ = std::make_shared<Stock>();
  std::shared_ptr<std::optional<Overseer>> overseer_;  // its thread starts with the first configuration that serves
  PerWorker<Tenancy> tenancy_;
  std::map<const Directive*, const Script*> scripts_;
  Sites sites_{*program_};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Lua>(); }

}  // namespace sluice::features::lua
