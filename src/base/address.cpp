#include "sluice/base/address.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include <fmt/compile.h>

#include "sluice/base/text.hpp"

namespace sluice {

IpAddress IpAddress::from_v4(const void* four_bytes) {
  IpAddress address{Family::v4};
  std::memcpy(address.bytes.data(), four_bytes, 4);
  return address;
}

IpAddress IpAddress::from_v6(const void* sixteen_bytes) {
  constexpr std::uint8_t mapped_prefix[12] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  IpAddress address{Family::v6};
  std::memcpy(address.bytes.data(), sixteen_bytes, 16);
  return std::memcmp(sixteen_bytes, mapped_prefix, 12) == 0 ? from_v4(&address.bytes[12]) : address;
}

std::optional<IpAddress> IpAddress::parse(std::string_view text) {
  char terminated[INET6_ADDRSTRLEN] = {};
  if (text.size() >= sizeof terminated || text.find('\0') != std::string_view::npos) return std::nullopt;
  std::ranges::copy(text, terminated);
  std::uint8_t parsed[16];
  if (::inet_pton(AF_INET, terminated, parsed) == 1) return from_v4(parsed);
  if (::inet_pton(AF_INET6, terminated, parsed) == 1) return from_v6(parsed);
  return std::nullopt;
}

std::string IpAddress::text() const {
  if (family == Family::unix_socket) return "unix:";
  // Every new connection needs this, and inet_ntop goes through the slower sprintf.
  if (family == Family::v4) return fmt::format(FMT_COMPILE("{}.{}.{}.{}"), bytes[0], bytes[1], bytes[2], bytes[3]);
  char written[INET6_ADDRSTRLEN];
  return ::inet_ntop(AF_INET6, bytes.data(), written, sizeof written);
}

IpAddress IpAddress::masked(int prefix_bits) const {
  IpAddress network = *this;
  for (std::uint8_t& byte : network.bytes) {
    byte &= static_cast<std::uint8_t>(0xff00 >> std::clamp(prefix_bits, 0, 8));
    prefix_bits -= 8;
  }
  return network;
}

std::optional<Network> Network::parse(std::string_view text) {
  if (text == "unix:") return Network{};
  const std::size_t slash = text.find('/');
  const std::optional<IpAddress> address = IpAddress::parse(text.substr(0, slash));
  if (!address) return std::nullopt;
  const int width = address->family == IpAddress::Family::v4 ? 32 : 128;
  const std::optional<int> bits = slash == std::string_view::npos ? width : parse_integer<int>(text.substr(slash + 1));
  if (!bits || *bits < 0 || *bits > width) return std::nullopt;
  return Network{address->masked(*bits), *bits};
}

std::string Endpoint::text() const { return HostPort{address.text(), port, path}.text(); }

std::optional<HostPort> HostPort::parse(std::string_view text, std::uint16_t default_port) {
  if (text.starts_with("unix:")) {
    if (text.size() == 5) return std::nullopt;
    return HostPort{.path = std::string{text.substr(5)}};
  }
  std::string_view host;
  if (text.starts_with('[')) {
    const std::size_t close = text.find(']');
    if (close == std::string_view::npos) return std::nullopt;
    host = text.substr(1, close - 1);
    if (!IpAddress::parse(host)) return std::nullopt;
    text.remove_prefix(close + 1);
  } else {
    host = text.substr(0, text.find(':'));
    const auto allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '_'; };
    if (host.empty() || !std::ranges::all_of(host, allowed)) return std::nullopt;
    text.remove_prefix(host.size());
  }
  if (!text.empty() && text[0] != ':') return std::nullopt;
  const std::uint16_t port = text.empty() ? default_port : parse_integer<std::uint16_t>(text.substr(1)).value_or(0);
  if (port == 0) return std::nullopt;
  return HostPort{std::string{host}, port};
}

std::optional<Endpoint> HostPort::endpoint() const {
  if (!path.empty()) return Endpoint{.path = path};
  if (const std::optional<IpAddress> address = IpAddress::parse(host)) return Endpoint{*address, port};
  return std::nullopt;
}

std::string HostPort::text() const {
  if (!path.empty()) return "unix:" + path;
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", host, port);
}

std::string host_name() {
  char name[256] = {};
  ::gethostname(name, sizeof name - 1);
  return lower_case(name);
}

std::optional<Endpoint> parse_endpoint(std::string_view text) {
  if (const std::optional<IpAddress> bare = IpAddress::parse(text)) return Endpoint{*bare};
  const std::optional<HostPort> with_port = HostPort::parse(text, 0);
  return with_port && with_port->path.empty() ? with_port->endpoint() : std::nullopt;
}

}  // namespace sluice
