#pragma once

#include <optional>
#include <string>
#include <vector>

#include "features/rate_limit/key_state.hpp"
#include "features/rate_limit/zone_storage.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::rate_limit {

// These read keys' states for the admin API, without changing them.

// The policy that a key was last counted under, which for a zone with variables only the key's state knows. The result
// is absent if Redis failed.
Task<std::optional<Policy>> latest_policy(const ZoneStorage& storage, std::string_view key, Exchange& exchange);

// Answers GET limits/ZONE/overrides. Throws BadInput.
Task<Verdict> list_overrides(const ZoneStorage& storage, Exchange& exchange);

}  // namespace sluice::features::rate_limit
