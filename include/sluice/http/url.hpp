#pragma once

#include <optional>
#include <string_view>

#include "sluice/base/text.hpp"

namespace sluice {

// An http or https URL, split but not checked. Boost.URL is not used because it refuses URLs that browsers send and
// nginx accepts, such as those with "?ids[]=1" or raw UTF-8.
struct UrlParts {
  // The result is absent unless the text starts with "http://" or "https://", in any letter case.
  static constexpr std::optional<UrlParts> of(std::string_view url) {
    const bool secure = starts_with_ignoring_case(url, "https://");
    if (!secure && !starts_with_ignoring_case(url, "http://")) return std::nullopt;
    const std::string_view scheme = url.substr(0, secure ? 8 : 7);
    url.remove_prefix(scheme.size());
    const std::string_view authority = url.substr(0, url.find_first_of("/?#"));
    return UrlParts{secure, scheme, authority, url.substr(authority.size())};
  }

  bool secure;
  std::string_view scheme;  // The scheme includes "://".
  std::string_view authority;
  std::string_view rest;  // This holds the path, the query and the fragment.
};

}  // namespace sluice
