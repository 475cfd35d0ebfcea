#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sluice/base/address.hpp"

// The header by which a load balancer names the client of a connection, in versions 1 and 2 of the PROXY protocol.
namespace sluice {

struct ProxyHeader {
  static constexpr std::size_t largest = 8 * 1024;

  // Both are absent if the balancer opened the connection for itself, or does not know them.
  std::optional<Endpoint> source;
  std::optional<Endpoint> destination;
  std::string tlvs;
};

struct ParsedProxyHeader {
  enum class State { incomplete, complete, invalid };

  State state = State::incomplete;
  std::size_t size = 0;
  ProxyHeader header;
};

// While the result is incomplete, all of the input belongs to the header.
ParsedProxyHeader parse_proxy_header(std::string_view input);

// The value of the first TLV of this type. It is absent if there is none, or if the list is malformed before it.
std::optional<std::string_view> find_tlv(std::string_view tlvs, std::uint8_t type);

}  // namespace sluice
