#pragma once

#include <nlohmann/json_fwd.hpp>

#include "features/shortlink/site.hpp"

namespace sluice::features::shortlink {

// As the admin API gives a link.
nlohmann::json describe(const Link& link, const Usage& usage, const std::string& base_url);

enum class Reader { anyone, anyone_with_visits, admin };

Task<Verdict> answer_statistics(std::string code, Reader reader, std::int64_t most_visits, const Site& site,
                                Exchange& exchange);

}  // namespace sluice::features::shortlink
