#include "features/lua/sites.hpp"

#include <array>

#include "sluice/pipeline/client_tls.hpp"
#include "sluice/pipeline/resolver_settings.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t largest_tls_file = 64 * 1024 * 1024;
constexpr std::array tls_settings{
    "lua_ssl_trusted_certificate", "lua_ssl_verify_depth",   "lua_ssl_protocols", "lua_ssl_ciphers", "lua_ssl_crl",
    "lua_ssl_certificate",         "lua_ssl_certificate_key"};

}  // namespace

void Sites::declare(Registry& registry) {
  for (const auto* name :
       {"lua_code_cache", "lua_check_client_abort", "lua_need_request_body", "lua_use_default_type",
        "lua_transform_underscores_in_response_headers", "lua_socket_log_errors", "lua_socket_connect_timeout",
        "lua_socket_send_timeout", "lua_socket_read_timeout", "lua_socket_keepalive_timeout", "lua_socket_pool_size"}) {
    registry.setting(name);
  }
  for (const std::string_view name : tls_settings) {
    registry.directive({name, any_http_level, 1, name == "lua_ssl_protocols" ? 6U : 1U});
  }
}

std::shared_ptr<const Site> Sites::of(RouteBuilder& route, bool runs_scripts) {
  if (block_ != &route.block()) {
    block_ = &route.block();
    site_ = read(route);
    is_connected_ = false;
  }
  if (runs_scripts && !std::exchange(is_connected_, true)) connect(*site_, route);
  return site_;
}

std::shared_ptr<Site> Sites::read(RouteBuilder& route) {
  auto site = std::make_shared<Site>();
  site->caches_code = route.flag("lua_code_cache", site->caches_code);
  site->stops_if_client_leaves = route.flag("lua_check_client_abort", site->stops_if_client_leaves);
  site->needs_body = route.flag("lua_need_request_body", site->needs_body);
  site->uses_default_type = route.flag("lua_use_default_type", site->uses_default_type);
  site->transforms_underscores =
      route.flag("lua_transform_underscores_in_response_headers", site->transforms_underscores);
  site->logs_socket_errors = route.flag("lua_socket_log_errors", site->logs_socket_errors);
  site->connect_timeout = route.duration("lua_socket_connect_timeout", site->connect_timeout);
  site->send_timeout = route.duration("lua_socket_send_timeout", site->send_timeout);
  site->read_timeout = route.duration("lua_socket_read_timeout", site->read_timeout);
  site->keepalive_timeout = route.duration("lua_socket_keepalive_timeout", site->keepalive_timeout);
  if (const Directive* size = route.inherited("lua_socket_pool_size"))
    site->pool_size = (*size)[0].integer(1, 1'000'000);
  site->resolver = resolver_in(route.block());
  site->tls = tls_for(route.block(), route.loader());
  return site;
}

std::shared_ptr<ClientTls> Sites::tls_for(const Directive& block, Loader& loader) {
  const bool has_own = std::ranges::any_of(tls_settings, [&block](const char* name) { return block.find(name); });
  if (!has_own && block.parent) return tls_for(*block.parent, loader);
  std::shared_ptr<ClientTls>& tls = tls_[&block];
  if (tls) return tls;
  tls = std::make_shared<ClientTls>(ClientTlsSettings{block, "lua_ssl_", loader, largest_tls_file});
  try {
    if (has_own) tls->context(true);
  } catch (const std::runtime_error& error) {
    block.fail(std::string{"lua_ssl: "} + error.what());
  }
  return tls;
}

// Gives `require "sluice"` what it offers. The private Redis is started only if a script is seen to want it.
void Sites::connect(Site& site, RouteBuilder& route) {
  Loader& loader = route.loader();
  if (wants_redis || loader.http().find("redis")) {
    site.redis = redis_for(loader, route.block()).client;
    if (std::ranges::count(program_.redis_clients, site.redis->slot, &PerWorker<Redis>::slot) == 0) {
      program_.redis_clients.push_back(*site.redis);
    }
  }
  if (route.block().name == "http") return;
  std::shared_ptr<Limiters>& limiters = limiters_[route.block().inherited("redis_use")];
  if (!limiters) {
    limiters = std::make_shared<Limiters>();
    for (LimitZones* zones : loader.providers<LimitZones>()) limiters->merge(zones->limiters(route));
  }
  site.limiters = limiters;
}

}  // namespace sluice::features::lua
