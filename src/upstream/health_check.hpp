#pragma once

#include "sluice/pipeline/loader.hpp"
#include "upstream/group.hpp"

namespace sluice::upstream {

// Has the workers take turns at asking each of the upstream's servers what a `health_check` says. Unless that names a
// scheme, it is the one of `proxy_pass`, which may be null; its location gives the TLS settings.
void add_health_check(const Directive& directive, const std::shared_ptr<Group>& upstream, const Directive* proxy_pass,
                      Loader& loader);

}  // namespace sluice::upstream
