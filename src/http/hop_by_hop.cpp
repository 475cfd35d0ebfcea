#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"

namespace sluice {
namespace {

bool is_always_hop_by_hop(std::string_view name) {
  // Content-Length counts as hop-by-hop, because the gateway frames every body itself.
  static constexpr std::string_view names[] = {
      "Connection", "Content-Length",    "Keep-Alive", "Proxy-Connection",    "TE",
      "Trailer",    "Transfer-Encoding", "Upgrade",    "Proxy-Authorization", "Proxy-Authenticate"};
  return std::ranges::any_of(names, [name](std::string_view known) { return equals_ignoring_case(name, known); });
}

}  // namespace

HopByHop::HopByHop(const Headers& headers) {
  for_each_item(headers, "Connection", [this](std::string_view name) {
    if (!is_always_hop_by_hop(name)) named_.push_back(lower_case(name));
  });
  std::ranges::sort(named_);
}

bool HopByHop::contains(std::string_view name) const {
  return is_always_hop_by_hop(name) || (!named_.empty() && std::ranges::binary_search(named_, lower_case(name)));
}

}  // namespace sluice
