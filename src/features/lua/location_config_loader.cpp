#include "features/lua/location_config_loader.hpp"

#include <array>

#include "features/lua/directives.hpp"
#include "sluice/pipeline/client_tls.hpp"
#include "sluice/pipeline/resolver_settings.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t largest_tls_file = 64 * 1024 * 1024;
constexpr std::array tls_settings{
    "lua_ssl_trusted_certificate", "lua_ssl_verify_depth",   "lua_ssl_protocols", "lua_ssl_ciphers", "lua_ssl_crl",
    "lua_ssl_certificate",         "lua_ssl_certificate_key"};

}  // namespace

void LocationConfigLoader::declare(Registry& registry) {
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

std::shared_ptr<const LocationConfig> LocationConfigLoader::of(RouteBuilder& route, bool runs_scripts) {
  if (block_ != &route.block()) {
    block_ = &route.block();
    location_ = read(route);
    has_sluice_module_ = false;
  }
  if (runs_scripts && !std::exchange(has_sluice_module_, true)) add_sluice_module(*location_, route);
  return location_;
}

std::shared_ptr<LocationConfig> LocationConfigLoader::read(RouteBuilder& route) {
  auto location = std::make_shared<LocationConfig>();
  location->caches_code = route.flag("lua_code_cache", location->caches_code);
  location->checks_client_abort = route.flag("lua_check_client_abort", location->checks_client_abort);
  location->needs_body = route.flag("lua_need_request_body", location->needs_body);
  location->uses_default_type = route.flag("lua_use_default_type", location->uses_default_type);
  location->transforms_underscores =
      route.flag("lua_transform_underscores_in_response_headers", location->transforms_underscores);
  location->logs_socket_errors = route.flag("lua_socket_log_errors", location->logs_socket_errors);
  location->connect_timeout = route.duration("lua_socket_connect_timeout", location->connect_timeout);
  location->send_timeout = route.duration("lua_socket_send_timeout", location->send_timeout);
  location->read_timeout = route.duration("lua_socket_read_timeout", location->read_timeout);
  location->keepalive_timeout = route.duration("lua_socket_keepalive_timeout", location->keepalive_timeout);
  if (const Directive* size = route.inherited("lua_socket_pool_size"))
    location->pool_size = (*size)[0].integer(1, 1'000'000);
  location->has_header_filter = nearest_script(route.block(), Phase::header_filter) != nullptr;
  location->has_body_filter = nearest_script(route.block(), Phase::body_filter) != nullptr;
  if (const Argument* rule = route.block().inherited_value("if_modified_since"))
    location->modified_since = static_cast<ModifiedSince>(rule->one_of({"off", "exact", "before"}));
  location->resolver = resolver_in(route.block());
  location->tls = tls_for(route.block(), route.loader());
  return location;
}

std::shared_ptr<ClientTls> LocationConfigLoader::tls_for(const Directive& block, Loader& loader) {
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

// Adds the Redis client and the rate limits that `require "sluice"` exposes. The private Redis server is started only
// if a script mentions that module.
void LocationConfigLoader::add_sluice_module(LocationConfig& location, RouteBuilder& route) {
  Loader& loader = route.loader();
  if (wants_redis || loader.http().find("redis")) {
    location.redis = redis_for(loader, route.block()).client;
    if (std::ranges::count(config_.redis_clients, location.redis->slot, &PerWorker<Redis>::slot) == 0) {
      config_.redis_clients.push_back(*location.redis);
    }
  }
  if (route.block().name == "http" && !wants_redis && !location.redis) return;
  std::shared_ptr<Limiters>& limiters = limiters_[route.block().inherited("redis_use")];
  if (!limiters) {
    limiters = std::make_shared<Limiters>();
    for (LimitZones* zones : loader.providers<LimitZones>()) limiters->merge(zones->limiters(route));
  }
  location.limiters = limiters;
}

}  // namespace sluice::features::lua
