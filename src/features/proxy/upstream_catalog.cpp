#include "features/proxy/upstream_catalog.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace sluice::features::proxy {
namespace {

UpstreamSettings::Server read_server(const Argument& address, Loader& loader) {
  return {loader.server_address(address, 80), address.shown(), !address.expansions().empty()};
}

UpstreamSettings read_block(const Directive& block, Loader& loader) {
  UpstreamSettings settings{block[0].shown()};
  for (const Directive* server : block.all("server")) settings.servers.push_back(read_server((*server)[0], loader));
  if (settings.servers.empty()) block.fail("upstream \"" + settings.name + "\" has no servers");
  if (const Directive* most = block.find("keepalive")) settings.most_idle = (*most)[0].integer(0, 1'000'000);
  if (const Directive* most = block.find("keepalive_requests")) {
    settings.requests_per_connection = (*most)[0].integer(0, std::numeric_limits<std::int64_t>::max());
  }
  if (const Directive* timeout = block.find("keepalive_timeout")) settings.idle_timeout = (*timeout)[0].duration();
  return settings;
}

}  // namespace

void UpstreamCatalog::read_blocks(Loader& loader) {
  for (const Directive* block : loader.http().all("upstream")) {
    blocks_.add((*block)[0], add(read_block(*block, loader), loader));
  }
}

PerWorker<UpstreamPool> UpstreamCatalog::for_authority(const Argument& authority, Loader& loader) {
  if (const PerWorker<UpstreamPool>* block = blocks_.find(authority.text())) return *block;
  // Names are not resolved at load, so a misspelt upstream would otherwise pass for a host. A port says it is one.
  if (authority.text().find_first_of(".:") == std::string::npos && authority != "localhost") {
    const std::string hint = suggestion(authority.text(), blocks_.names());
    authority.fail(fmt::format("unknown upstream \"{}\"{}", authority.shown(),
                               hint.empty() ? "; if it is a host, give its port" : hint));
  }
  return add({authority.shown(), {read_server(authority, loader)}}, loader);
}

PerWorker<UpstreamPool> UpstreamCatalog::add(const UpstreamSettings& settings, Loader& loader) {
  const std::string identity = settings.identity();
  const auto upstream =
      loader.shared<Upstream>(identity, [&] { return std::make_shared<Upstream>(settings, loader.metrics()); });
  by_name_.emplace(settings.name, upstream);
  return loader.per_worker<UpstreamPool>(
      identity, [upstream](Worker& worker) { return std::make_shared<UpstreamPool>(worker.loop(), upstream); });
}

void UpstreamCatalog::report(nlohmann::json& status) const {
  nlohmann::json& upstreams = status["upstreams"] = nlohmann::json::object();
  for (const auto& [name, upstream] : by_name_) {
    nlohmann::json& entry = upstreams[name] = {{"status", "down"}};
    for (std::size_t i = 0; i < upstream->failing.size(); ++i) {
      const bool up = !upstream->failing[i];
      entry["servers"].push_back({{"address", upstream->settings.servers[i].shown}, {"status", up ? "up" : "down"}});
      if (up) entry["status"] = "up";
    }
  }
}

}  // namespace sluice::features::proxy
