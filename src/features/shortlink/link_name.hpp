// A link's name is its code, followed by "@" and its domain if it is on one of `shortlink_domains`.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace sluice::features::shortlink {

inline constexpr std::size_t longest_domain = 128;

bool is_code(std::string_view text);
bool is_domain(std::string_view text);
bool is_link_name(std::string_view text);

inline std::string link_name(std::string_view code, std::string_view domain) {
  return domain.empty() ? std::string{code} : std::string{code}.append("@").append(domain);
}
inline std::string_view code_of(std::string_view name) { return name.substr(0, name.find('@')); }
inline std::string_view domain_of(std::string_view name) {
  return name.substr(std::min(name.size(), code_of(name).size() + 1));
}

}  // namespace sluice::features::shortlink
