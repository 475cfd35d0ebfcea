#include "upstream/catalog.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "sluice/http/url.hpp"
#include "sluice/pipeline/resolver_settings.hpp"
#include "upstream/health_check.hpp"

namespace sluice::upstream {
namespace {

using Method = GroupSettings::Method;

constexpr std::size_t most_servers = 1024;
constexpr std::size_t most_balanced_pools = 4096;

GroupSettings::Server read_address(const Argument& address, std::uint16_t default_port, Loader& loader) {
  return {loader.server_address(address, default_port), address.shown(), !address.expansions().empty()};
}

GroupSettings::Server read_server(const Directive& directive, Loader& loader) {
  GroupSettings::Server server = read_address(directive[0], 80, loader);
  const Options options{
      directive, 1, {"weight=", "max_fails=", "fail_timeout=", "max_conns=", "backup", "down", "resolve"}};
  if (const Argument* weight = options.find("weight")) server.weight = static_cast<int>(weight->integer(1, 10'000));
  if (const Argument* most = options.find("max_fails"))
    server.max_fails = static_cast<int>(most->integer(0, 1'000'000));
  if (const Argument* most = options.find("max_conns"))
    server.max_conns = static_cast<int>(most->integer(0, 1'000'000));
  if (const Argument* timeout = options.find("fail_timeout")) server.fail_timeout = timeout->duration();
  // As in nginx, only "resolve" makes a server use `resolver`. Names are looked up again with or without it.
  if (options.has("resolve")) server.resolver = resolver_in(*directive.parent);
  server.backup = options.has("backup");
  server.down = options.has("down");
  return server;
}

Method read_method(const Directive& block) {
  const Directive* chosen = nullptr;
  for (const auto* name : {"least_conn", "ip_hash", "hash", "random"}) {
    const Directive* directive = block.find(name);
    if (directive && chosen) directive->fail(fmt::format(R"("{}" cannot stand beside "{}")", name, chosen->name));
    if (directive) chosen = directive;
  }
  if (!chosen) return Method::round_robin;
  if (chosen->name == "random") {
    for (std::size_t i = 0; i < chosen->args.size(); ++i) (*chosen)[i].one_of({i == 0 ? "two" : "least_conn"});
    return chosen->args.empty() ? Method::random : Method::random_two;
  }
  if (chosen->name != "hash") return chosen->name == "ip_hash" ? Method::ip_hash : Method::least_conn;
  if (chosen->args.size() == 1) return Method::hash;
  (*chosen)[1].one_of({"consistent"});
  return Method::consistent_hash;
}

// The `proxy_pass` whose connection settings an upstream's health checks use. It names the upstream, or else has
// variables that may name it. The result is null if there is none.
const Directive* proxy_pass_to(const Directive& upstream, Loader& loader) {
  const Directive* by_variable = nullptr;
  for (const Directive* pass : loader.everywhere("proxy_pass")) {
    const std::optional<UrlParts> destination = UrlParts::of((*pass)[0].text());
    if (destination && upstream[0] == destination->authority) return pass;
    if (destination && !by_variable && destination->authority.starts_with('$')) by_variable = pass;
  }
  return by_variable;
}

GroupSettings read_block(const Directive& block, Loader& loader) {
  GroupSettings settings{.name = block[0].shown(), .method = read_method(block)};
  resolver_in(block);  // A faulty `resolver` is reported even if no server uses it.
  std::int64_t total_weight = 0;
  for (const Directive* server : block.all("server")) {
    const GroupSettings::Server& added = settings.servers.emplace_back(read_server(*server, loader));
    total_weight += added.backup ? 0 : added.weight;
  }
  if (total_weight == 0)
    block.fail("upstream \"" + settings.name + "\" has no servers" + (settings.servers.empty() ? "" : " but backups"),
               "server");
  if (settings.servers.size() > most_servers) block.fail("an upstream may have at most 1,024 servers");
  if (settings.method == Method::consistent_hash && total_weight > 100'000)
    block.fail("the weights of a consistent hash may add up to at most 100,000");
  if (const Directive* most = block.find("keepalive")) {
    settings.most_idle = (*most)[0].integer(0, 1'000'000);
    // Connections are always matched by their settings, which is what "local" is for.
    if (most->args.size() > 1) (*most)[1].one_of({"local"});
  }
  if (const Argument* time = block.value("keepalive_time")) settings.longest_use = time->duration();
  if (const Directive* most = block.find("keepalive_requests")) {
    settings.requests_per_connection = (*most)[0].integer(0, std::numeric_limits<std::int64_t>::max());
  }
  if (const Directive* timeout = block.find("keepalive_timeout")) settings.idle_timeout = (*timeout)[0].duration();
  return settings;
}

}  // namespace

void UpstreamCatalog::declare(Registry& registry) {
  registry.directive({.name = "upstream", .in = {"http"}, .repeats = true, .block = true});
  registry.directive({"server", {"upstream"}, 1, DirectiveRule::many, true});
  for (const auto* name : {"keepalive_time", "keepalive_requests", "keepalive_timeout"})
    registry.directive({name, {"upstream"}});
  for (const auto* name : {"least_conn", "ip_hash"}) registry.directive({name, {"upstream"}, 0, 0});
  for (const auto* name : {"hash", "keepalive"}) registry.directive({name, {"upstream"}, 1, 2});
  registry.directive({"random", {"upstream"}, 0, 2});
  registry.directive({"health_check", {"upstream", "location"}, 0, DirectiveRule::many, true});
  // `zone` has no effect, because workers always share an upstream's state.
  registry.directive({"zone", {"upstream"}, 1, 2});
}

void UpstreamCatalog::read_blocks(Loader& loader) {
  for (const Directive* block : loader.http().all("upstream")) {
    ConfiguredGroup& group = blocks_.add((*block)[0], add(read_block(*block, loader), loader));
    in_file_order_.emplace_back(block, &group);
    group.hash = block->find("hash");
    if (group.hash) group.hash_key = loader.compile((*group.hash)[0]);
    for (const Directive* check : block->all("health_check")) {
      add_health_check(*check, group.upstream, proxy_pass_to(*block, loader), loader);
    }
  }
}

void UpstreamCatalog::add_balancers(Loader& loader) {
  for (const auto& [block, group] : in_file_order_) {
    for (Balancers* feature : loader.providers<Balancers>()) {
      if (!group->balancer) group->balancer = feature->balancer_of(*block);
    }
    if (!group->balancer) continue;
    GroupSettings pattern = group->upstream->settings;
    pattern.method = Method::round_robin;
    pattern.servers = {{.resolver = resolver_in(*block)}};
    group->balanced_pools =
        loader.per_worker<DynamicPools>(pattern.identity(), [&metrics = loader.metrics(), pattern](Worker& worker) {
          return std::make_shared<DynamicPools>(worker.loop(), metrics, pattern, most_balanced_pools);
        });
  }
}

void UpstreamCatalog::reset_servers() const {
  for (const auto& [name, group] : blocks_) {
    const auto& servers = group.upstream->settings.servers;
    for (std::size_t i = 0; i < servers.size(); ++i) group.upstream->set_down(i, servers[i].down);
  }
}

std::map<std::string, std::shared_ptr<ServerList>> UpstreamCatalog::server_lists() const {
  std::map<std::string, std::shared_ptr<ServerList>> lists;
  for (const auto& [name, group] : blocks_) lists[name] = group.upstream;
  return lists;
}

ConfiguredGroup UpstreamCatalog::for_authority(const Argument& authority, std::uint16_t default_port, Loader& loader) {
  if (const ConfiguredGroup* block = blocks_.find(authority.text())) return *block;
  // Names are not resolved at load time, so a misspelt upstream would be taken for a host. A port marks a name as a
  // host.
  if (authority.text().find_first_of(".:") == std::string::npos && authority != "localhost") {
    const std::string hint = suggestion(authority.text(), blocks_.names());
    authority.fail(fmt::format("unknown upstream \"{}\"{}", authority.shown(),
                               hint.empty() ? "; if it is a host, give its port" : hint),
                   authority.text());
  }
  return add({authority.shown(), {read_address(authority, default_port, loader)}}, loader);
}

ConfiguredGroup UpstreamCatalog::add(const GroupSettings& settings, Loader& loader) {
  const std::string identity = settings.identity();
  const auto upstream = loader.shared<Group>(identity, [&] {
    auto made = std::make_shared<Group>(settings, loader.metrics());
    for (std::size_t i = 0; i < settings.servers.size(); ++i) {
      made->servers[i].failing_checks =
          loader.shared<std::atomic<int>>(settings.name_of(i), [] { return std::make_shared<std::atomic<int>>(); });
    }
    return made;
  });
  by_name_.emplace(settings.name, upstream);
  return {upstream, loader.per_worker<Pool>(identity, [upstream](Worker& worker) {
            return std::make_shared<Pool>(worker.loop(), upstream);
          })};
}

void UpstreamCatalog::report(nlohmann::json& status) const {
  nlohmann::json& upstreams = status["upstreams"] = nlohmann::json::object();
  for (const auto& [name, upstream] : by_name_) {
    nlohmann::json& entry = upstreams[name] = {{"status", "down"}};
    if (!find_block(name)) entry["is_address"] = true;
    for (std::size_t i = 0; i < upstream->servers.size(); ++i) {
      const bool up = upstream->servers[i].up();
      entry["servers"].push_back({{"address", upstream->settings.servers[i].shown},
                                  {"status", up ? "up" : "down"},
                                  {"active", upstream->servers[i].active()}});
      if (up) entry["status"] = "up";
    }
  }
}

}  // namespace sluice::upstream
