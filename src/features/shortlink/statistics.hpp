#pragma once

#include <nlohmann/json_fwd.hpp>

#include "features/shortlink/link_location.hpp"

namespace sluice::features::shortlink {

// The codes that lead to the link, besides its own.
std::vector<std::string> other_codes(const Link& link);

// Returns the admin API's JSON for a link.
nlohmann::json describe(const Link& link, const Usage& usage, const std::string& short_url);

enum class Audience { anyone, anyone_with_visits, admin };

Task<Verdict> handle_statistics(std::string code, Audience audience, std::int64_t visit_count,
                                const LinkLocation& location, Exchange& exchange);

}  // namespace sluice::features::shortlink
