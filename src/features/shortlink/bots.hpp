#pragma once

#include <string_view>

namespace sluice::features::shortlink {

// Returns true if a user agent is an automated client. curl and Wget count as people, since people run them by hand.
bool is_bot(std::string_view user_agent);

}  // namespace sluice::features::shortlink
