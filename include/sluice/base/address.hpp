#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

struct IpAddress {
  enum class Family : std::uint8_t { unix_socket, v4, v6 };

  // An IPv4 address mapped into IPv6 is read as IPv4.
  static std::optional<IpAddress> parse(std::string_view text);
  static IpAddress from_v4(const void* four_bytes);
  static IpAddress from_v6(const void* sixteen_bytes);

  std::string text() const;
  IpAddress masked(int prefix_bits) const;
  bool is_wildcard() const { return family != Family::unix_socket && bytes == decltype(bytes){}; }
  auto operator<=>(const IpAddress&) const = default;

  Family family = Family::unix_socket;
  std::array<std::uint8_t, 16> bytes{};
};

// A range of addresses, written as "10.0.0.0/8", "::1" or "unix:".
struct Network {
  static std::optional<Network> parse(std::string_view text);
  bool contains(const IpAddress& address) const { return address.masked(prefix_bits) == base; }

  IpAddress base;
  int prefix_bits = 0;
};

// What a socket is bound or connected to.
struct Endpoint {
  std::string text() const;
  auto operator<=>(const Endpoint&) const = default;

  IpAddress address;
  std::uint16_t port = 0;
  std::string path;  // Only a Unix socket has a path.
};

// A server as people write it: "name:port", "10.0.0.1", "[::1]:80" or "unix:PATH".
struct HostPort {
  // With a default_port of 0, the text must give the port.
  static std::optional<HostPort> parse(std::string_view text, std::uint16_t default_port);

  // The result is absent if the host is a name that must be resolved.
  std::optional<Endpoint> endpoint() const;
  std::string text() const;
  auto operator<=>(const HostPort&) const = default;

  std::string host;
  std::uint16_t port = 0;
  std::string path;
};

// Parses an IP address, with or without a port.
std::optional<Endpoint> parse_endpoint(std::string_view text);

// This machine's name, in lower case.
std::string host_name();

}  // namespace sluice
