#pragma once

#include <string>

namespace sluice::features::admin {

inline constexpr std::string_view full_role = "all";
inline constexpr std::string_view read_only_role = "read";

// Who has made a call to the admin API.
struct Caller {
  std::string name;
  std::string role;
};

}  // namespace sluice::features::admin
