#pragma once

#include <map>

#include "features/auth/remote_keys.hpp"
#include "sluice/pipeline/feature.hpp"

namespace sluice::features::auth {

// The `auth_jwt` directive and its settings.
class JwtDirectives {
 public:
  static void declare(Registry& registry);
  static void record_sources(Loader& loader);
  void compile(RouteBuilder& route);

  struct Keys {
    std::shared_ptr<const KeySet> from_file;
    std::optional<PerWorker<RemoteKeys>> from_url;
  };

 private:
  InheritedList<Keys> keys_{"auth_jwt_key_file", "auth_jwt_key_url"};
};

}  // namespace sluice::features::auth
