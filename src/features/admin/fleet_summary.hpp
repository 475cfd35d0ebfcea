#pragma once

#include <nlohmann/json_fwd.hpp>

namespace sluice::features::admin {

// Marks the gateways that are silent or unlike the rest, and adds up those that are running. Each report has its `age`
// in seconds. The result's members are `gateways`, `rates`, `totals` and `routes`.
nlohmann::json summarise_fleet(nlohmann::json reports);

}  // namespace sluice::features::admin
