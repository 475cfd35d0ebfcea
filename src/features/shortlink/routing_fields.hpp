#pragma once

#include "features/shortlink/routing.hpp"
#include "features/shortlink/target_url.hpp"

namespace sluice::features::shortlink {

// These read a request's `rules` and `variants`, as JSON or as text that holds JSON. They throw BadInput.
std::vector<Rule> read_rules(const nlohmann::json& given, const Schemes& schemes);
std::vector<Variant> read_variants(const nlohmann::json& given, const Schemes& schemes);

}  // namespace sluice::features::shortlink
