#pragma once

#include <string_view>

namespace sluice::features::shortlink {

// Whether a user agent is a program that acts by itself. curl and Wget count as people, who run them by hand.
bool is_bot(std::string_view user_agent);

}  // namespace sluice::features::shortlink
