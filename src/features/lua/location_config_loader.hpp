#pragma once

#include "features/lua/main_config.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::lua {

// Builds the LocationConfig of each block while a configuration loads.
class LocationConfigLoader {
 public:
  explicit LocationConfigLoader(MainConfig& config) : config_(config) {}

  static void declare(Registry& registry);
  // Validates the block's settings even if the block runs no script.
  std::shared_ptr<const LocationConfig> of(RouteBuilder& route, bool runs_scripts);

  bool wants_redis = false;

 private:
  std::shared_ptr<LocationConfig> read(RouteBuilder& route);
  std::shared_ptr<ClientTls> tls_for(const Directive& block, Loader& loader);
  void add_sluice_module(LocationConfig& location, RouteBuilder& route);

  MainConfig& config_;
  std::map<const Directive*, std::shared_ptr<ClientTls>> tls_;
  std::map<const Directive*, std::shared_ptr<Limiters>> limiters_;  // The key is the redis_use directive.
  // The fields below cache the result for the latest block.
  const Directive* block_ = nullptr;
  std::shared_ptr<LocationConfig> location_;
  bool has_sluice_module_ = false;
};

}  // namespace sluice::features::lua
