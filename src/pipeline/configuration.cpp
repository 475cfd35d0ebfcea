#include "pipeline/configuration.hpp"

#include <fmt/core.h>

#include "pipeline/core_settings.hpp"
#include "pipeline/problem_list.hpp"
#include "pipeline/route_compiler.hpp"
#include "pipeline/variables.hpp"

namespace sluice {
namespace {

using Kind = LocationPattern::Kind;

// Named groups are variables, which templates anywhere in the file may use.
void define_named_groups(Loader& loader) {
  for (const Directive* location : loader.everywhere("location")) {
    const LocationPattern pattern = LocationPattern::of(*location);
    if (pattern.is_regex()) loader.regex(pattern.text, pattern.kind == Kind::regex_ignoring_case);
  }
  for (const Directive* names : loader.everywhere("server_name")) {
    for (const Argument& name : names->args) {
      if (name.text().starts_with('~')) loader.regex(name.slice(1), true);
    }
  }
}

void check_nesting(const LocationPattern& inner, const LocationPattern& outer) {
  const auto refuse = [&](std::string_view relation) {
    inner.text.fail(fmt::format(R"(location "{}" {} location "{}")", inner.text.shown(), relation, outer.text.shown()));
  };
  if (outer.kind == Kind::exact) refuse("cannot be inside the exact");
  if (outer.kind == Kind::named) refuse("cannot be inside the named");
  if (inner.kind == Kind::named) refuse("is named, so it belongs in the server, not in");
  if (inner.is_path() && !inner.text.text().starts_with(outer.text.text())) refuse("is outside");
}

Locations compile_locations(ConfigLoader& loader, const Directive& block, const CompiledRoute& outer) {
  Locations locations;
  for (const Directive* directive : block.all("location")) {
    auto location = std::make_unique<Location>(Location{LocationPattern::of(*directive)});
    const LocationPattern& pattern = location->pattern;
    if (block.name == "location") check_nesting(pattern, LocationPattern::of(block));
    if (pattern.is_regex()) location->regex = loader.regex(pattern.text, pattern.kind == Kind::regex_ignoring_case);
    std::optional<std::string_view> path;
    if (pattern.is_path()) path = pattern.text.text();
    CompiledRoute compiled = compile_route(loader, *directive, path, outer);
    location->nested = compile_locations(loader, *directive, compiled);
    location->route = std::move(compiled.route);
    locations.add(std::move(location));
  }
  return locations;
}

void compile_servers(ConfigLoader& loader, Configuration& configuration) {
  CompiledRoute main;
  main.route.settings.error_log = configuration.process.error_log;
  // The http block serves nothing itself. Compiling it checks the values that every server overrides.
  const CompiledRoute http = compile_route(loader, loader.http(), std::nullopt, main);
  VirtualServer unused;
  read_server_settings(loader.http(), unused);

  for (const Directive* block : loader.http().all("server")) {
    VirtualServer& server = *configuration.servers.emplace_back(std::make_unique<VirtualServer>());
    read_server_settings(*block, server);
    server.tls = read_server_tls(*block, loader);
    CompiledRoute compiled = compile_route(loader, *block, std::nullopt, http);
    server.locations = compile_locations(loader, *block, compiled);
    server.route = std::move(compiled.route);
    configuration.addresses.add(server, *block, loader);
  }
  configuration.addresses.check_certificates();
}

std::shared_ptr<Configuration> load_once(const ConfigSource& source, std::span<const FeatureFactory> features,
                                         ProcessState& process, SkippedDirectives& skipped) {
  auto configuration = std::make_shared<Configuration>();
  ConfigLoader loader{source, *configuration, process};
  declare_core_directives(loader);
  declare_core_variables(loader);
  declare_body_variables(loader);
  declare_tls_variables(loader);
  for (const FeatureFactory make : features) configuration->features.emplace_back(make())->declare(loader);

  loader.read(skipped);
  configuration->process = read_process_settings(*configuration->tree.root, source, loader);
  define_named_groups(loader);
  for (Feature* feature : loader.features()) feature->define(loader);
  for (Feature* feature : loader.features()) feature->configure(loader);
  compile_servers(loader, *configuration);
  return configuration;
}

}  // namespace

std::shared_ptr<Configuration> load_configuration(const ConfigSource& source, std::span<const FeatureFactory> features,
                                                  ProcessState& process) {
  ProblemList problems;
  std::shared_ptr<Configuration> configuration;
  for (bool may_find_more = true; may_find_more && !configuration;) {
    try {
      configuration = load_once(source, features, process, problems.skipped);
    } catch (const ConfigError& error) {
      may_find_more = problems.add(error);
    }
  }
  problems.throw_if_any();
  return configuration;
}

}  // namespace sluice
