#pragma once

#include "sluice/base/text.hpp"

namespace sluice {

// Whether the list contains the ETag. If-None-Match compares weakly, and If-Match compares strongly.
inline bool lists_entity_tag(std::string_view list, std::string_view etag, bool weakly) {
  const auto compared = [weakly](std::string_view tag) {
    return weakly && tag.starts_with("W/") ? tag.substr(2) : tag;
  };
  if (list == "*") return true;
  while (!list.empty() && !etag.empty()) {
    if (compared(trim(take_until(list, ','))) == compared(etag)) return true;
  }
  return false;
}

}  // namespace sluice
