// A list's row has an id by which the admin API finds its record, even if the key is cut, hidden or an address.
#pragma once

#include <optional>
#include <string>

#include "features/rate_limit/zone_storage.hpp"

namespace sluice::features::rate_limit {

// The id never reveals a key that the zone hides.
std::string record_id(const ZoneStorage& storage, std::string_view storage_key);
// Returns the storage key, or nothing if no record has this id.
Task<std::optional<std::string>> find_record(const ZoneStorage& storage, std::string id, Exchange& exchange);
// How the operator is shown the key of a record.
std::string shown_record(const ZoneStorage& storage, std::string_view storage_key);

}  // namespace sluice::features::rate_limit
