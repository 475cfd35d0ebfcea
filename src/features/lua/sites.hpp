#pragma once

#include "features/lua/program.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::lua {

// Reads each block's settings for scripts, while a configuration loads.
class Sites {
 public:
  explicit Sites(Program& program) : program_(program) {}

  static void declare(Registry& registry);
  // A block's settings are checked whether or not it runs a script.
  std::shared_ptr<const Site> of(RouteBuilder& route, bool runs_scripts);

  bool wants_redis = false;

 private:
  std::shared_ptr<Site> read(RouteBuilder& route);
  std::shared_ptr<ClientTls> tls_for(const Directive& block, Loader& loader);
  void connect(Site& site, RouteBuilder& route);

  Program& program_;
  std::map<const Directive*, std::shared_ptr<ClientTls>> tls_;
  std::map<const Directive*, std::shared_ptr<Limiters>> limiters_;  // by redis_use
  // Of the latest block.
  const Directive* block_ = nullptr;
  std::shared_ptr<Site> site_;
  bool is_connected_ = false;
};

}  // namespace sluice::features::lua
