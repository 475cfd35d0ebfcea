#pragma once

#include <string_view>

namespace sluice {

// These are Internet Explorer 4 to 6, except for version 6 from Windows XP SP2 on.
constexpr bool is_msie6(std::string_view agent) {
  const std::size_t at = agent.find("MSIE ");
  if (at == std::string_view::npos || agent.find("Opera") != std::string_view::npos) return false;
  const std::string_view version = agent.substr(at + 5);
  return version.starts_with("4.") || version.starts_with("5.") ||
         (version.starts_with("6.") && version.find("SV1") == std::string_view::npos);
}

constexpr bool is_safari_on_mac(std::string_view agent) {
  const auto has = [agent](std::string_view word) { return agent.find(word) != std::string_view::npos; };
  return has("Safari/") && has("Mac OS X") && !has("Chrome/");
}

}  // namespace sluice
