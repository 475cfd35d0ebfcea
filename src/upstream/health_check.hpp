#pragma once

#include "sluice/pipeline/loader.hpp"
#include "upstream/group.hpp"

namespace sluice::upstream {

// Makes the workers take turns at sending a `health_check` request to each of the upstream's servers. Unless the
// directive names a scheme, the check uses the scheme of `proxy_pass`, which may be null. The location of `proxy_pass`
// gives the TLS settings.
void add_health_check(const Directive& directive, const std::shared_ptr<Group>& upstream, const Directive* proxy_pass,
                      Loader& loader);

}  // namespace sluice::upstream
