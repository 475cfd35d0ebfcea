#include "sluice/http/forwarded_for.hpp"

#include <algorithm>

namespace sluice {

bool is_in(std::span<const Network> networks, const IpAddress& address) {
  return std::ranges::any_of(networks, [&](const Network& network) { return network.contains(address); });
}

std::optional<Endpoint> forwarded_client(const Headers& headers, std::string_view name,
                                         std::span<const Network> trusted, bool recursive) {
  std::optional<Endpoint> found;
  for (auto field = headers.end(); field != headers.begin();) {
    if (!equals_ignoring_case((--field)->name, name)) continue;
    std::string_view list = field->value;
    while (!(list = list.substr(0, list.find_last_not_of(", \t") + 1)).empty()) {
      const std::size_t start = list.find_last_of(", \t") + 1;
      std::optional<Endpoint> hop = parse_endpoint(list.substr(start));
      if (!hop) return found;
      if (!recursive || !is_in(trusted, hop->address)) return hop;
      found = std::move(hop);
      list = list.substr(0, start);
    }
  }
  return found;
}

}  // namespace sluice
