#pragma once

#include <chrono>
#include <optional>
#include <string_view>
#include <vector>

#include "sluice/http/message.hpp"

namespace sluice::features::cache {

// A value that is not a number counts as 0. A value that overflows is capped, as RFC 9111 requires.
std::chrono::seconds delta_seconds(std::string_view text);

// The directives of Cache-Control, or of a field with the same grammar. It holds views of the fields' text.
class CacheControl {
 public:
  explicit CacheControl(const Headers& fields, std::string_view field_name = "Cache-Control");

  // Reads CDN-Cache-Control. The result is absent if that is missing or malformed, since RFC 9213 then ignores it.
  static std::optional<CacheControl> for_gateways(const Headers& fields);

  bool has(std::string_view name) const { return find(name) != nullptr; }
  // The time in the first directive of this name.
  std::optional<std::chrono::seconds> time(std::string_view name) const;

 private:
  const Field* find(std::string_view name) const;

  std::vector<Field> directives_;
};

}  // namespace sluice::features::cache
