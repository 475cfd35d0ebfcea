#pragma once

#include "features/proxy/upstream.hpp"
#include "features/proxy/upstream_tls.hpp"

namespace sluice::features::proxy {

// Has the workers take turns at asking each of the upstream's servers what a `health_check` says. `tls` is null for
// plain HTTP.
void add_health_check(const Directive& directive, const std::shared_ptr<Upstream>& upstream, const UpstreamTls* tls,
                      Loader& loader);

}  // namespace sluice::features::proxy
