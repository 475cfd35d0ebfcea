#pragma once

#include <array>
#include <string_view>

namespace sluice::features::shortlink {

inline constexpr std::array<std::string_view, 8> device_names{"android", "ios",      "windows", "macos",
                                                              "linux",   "chromeos", "mobile",  "desktop"};

struct Device {
  // `name` is one of device_names.
  bool is(std::string_view name) const { return name == system || name == kind; }

  std::string_view system;
  std::string_view kind;
};

struct UserAgent {
  bool is_bot = true;  // curl and Wget count as people, since people run them by hand.
  Device device;
};

UserAgent read_user_agent(std::string_view text);
inline bool is_bot(std::string_view user_agent) { return read_user_agent(user_agent).is_bot; }

}  // namespace sluice::features::shortlink
