#pragma once

#include <optional>
#include <string>

#include "sluice/base/text.hpp"
#include "sluice/http/message.hpp"

namespace sluice {

// The Connection header less one name, or nothing if it does not have that name. Whatever sets a request header needs
// this, or else a client could have the proxy drop that header.
inline std::optional<std::string> connection_options_without(const Headers& headers, std::string_view name) {
  std::string others;
  bool is_named = false;
  for_each_item(headers, "Connection", [&](std::string_view option) {
    is_named |= equals_ignoring_case(option, name);
    if (!equals_ignoring_case(option, name)) others.append(others.empty() ? "" : ", ").append(option);
  });
  return is_named ? std::optional{std::move(others)} : std::nullopt;
}

}  // namespace sluice
