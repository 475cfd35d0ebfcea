#include "sluice/http/proxy_protocol.hpp"

#include <boost/endian/conversion.hpp>

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

using namespace std::string_view_literals;
using State = ParsedProxyHeader::State;

constexpr std::string_view text_signature = "PROXY ";
constexpr std::string_view binary_signature = "\r\n\r\n\0\r\nQUIT\n"sv;
constexpr std::size_t longest_line = 107;
constexpr std::size_t binary_prefix_size = 16;

std::uint16_t read_u16(std::string_view bytes) {
  return boost::endian::load_big_u16(reinterpret_cast<const unsigned char*>(bytes.data()));
}

std::optional<Endpoint> read_endpoint(std::string_view address, std::string_view port, bool is_v6) {
  const std::optional<IpAddress> parsed = IpAddress::parse(address);
  const std::optional<std::uint16_t> number = parse_integer<std::uint16_t>(port);
  if (!parsed || !number || is_v6 != (address.find(':') != std::string_view::npos)) return std::nullopt;
  return Endpoint{*parsed, *number};
}

ParsedProxyHeader parse_text(std::string_view input) {
  const std::size_t end = input.substr(0, longest_line).find("\r\n");
  if (end == std::string_view::npos) return {input.size() < longest_line ? State::incomplete : State::invalid};
  std::string_view line = input.substr(text_signature.size(), end - text_signature.size());
  const std::string_view family = take_until(line, ' ');
  if (family == "UNKNOWN") return {State::complete, end + 2};
  const std::string_view source = take_until(line, ' ');
  const std::string_view destination = take_until(line, ' ');
  const std::string_view source_port = take_until(line, ' ');
  const ProxyHeader header{read_endpoint(source, source_port, family == "TCP6"),
                           read_endpoint(destination, line, family == "TCP6")};
  if ((family != "TCP4" && family != "TCP6") || !header.source || !header.destination) return {State::invalid};
  return {State::complete, end + 2, header};
}

ParsedProxyHeader parse_binary(std::string_view input) {
  constexpr char local_command = 0x20;
  constexpr char proxy_command = 0x21;
  constexpr char tcp_over_v4 = 0x11;
  constexpr char tcp_over_v6 = 0x21;
  if (input.size() < binary_prefix_size) return {};
  const char command = input[12];
  const char transport = input[13];
  const std::size_t size = binary_prefix_size + read_u16(input.substr(14));
  if ((command != local_command && command != proxy_command) || size > ProxyHeader::largest) return {State::invalid};
  if (input.size() < size) return {};
  if (command == local_command || (transport != tcp_over_v4 && transport != tcp_over_v6))
    return {State::complete, size};

  const std::string_view body = input.substr(binary_prefix_size, size - binary_prefix_size);
  const std::size_t width = transport == tcp_over_v4 ? 4 : 16;
  if (body.size() < 2 * width + 4) return {State::invalid};
  const auto endpoint = [&](std::size_t index) {
    const char* address = body.data() + index * width;
    return Endpoint{width == 4 ? IpAddress::from_v4(address) : IpAddress::from_v6(address),
                    read_u16(body.substr(2 * width + 2 * index))};
  };
  return {State::complete, size, {endpoint(0), endpoint(1), std::string{body.substr(2 * width + 4)}}};
}

}  // namespace

ParsedProxyHeader parse_proxy_header(std::string_view input) {
  if (input.starts_with(text_signature)) return parse_text(input);
  if (input.starts_with(binary_signature)) return parse_binary(input);
  return {text_signature.starts_with(input) || binary_signature.starts_with(input) ? State::incomplete
                                                                                   : State::invalid};
}

std::optional<std::string_view> find_tlv(std::string_view tlvs, std::uint8_t type) {
  while (tlvs.size() >= 3) {
    const std::size_t size = read_u16(tlvs.substr(1));
    if (tlvs.size() < 3 + size) break;
    if (static_cast<std::uint8_t>(tlvs[0]) == type) return tlvs.substr(3, size);
    tlvs.remove_prefix(3 + size);
  }
  return std::nullopt;
}

}  // namespace sluice
