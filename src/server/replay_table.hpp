#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

namespace sluice {

// Lays out the report of `sluice replay` for people.
std::string replay_table(const nlohmann::json& report);

}  // namespace sluice
