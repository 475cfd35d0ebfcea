#pragma once

#include <optional>
#include <vector>

#include "features/consumers/key_checker.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/pipeline/worker.hpp"

namespace sluice::features::consumers {

// `checker` is absent if no location has `auth_consumer`. It must outlive the routes, and may be set after this call.
std::vector<AdminRoute> consumer_routes(const std::optional<PerWorker<KeyChecker>>& checker);

}  // namespace sluice::features::consumers
