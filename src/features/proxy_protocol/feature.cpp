#include "sluice/pipeline/feature.hpp"

#include <boost/endian/conversion.hpp>

#include "sluice/http/proxy_protocol.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::proxy_protocol {
namespace {

using Side = std::optional<Endpoint> ProxyHeader::*;

constexpr std::uint8_t ssl_type = 0x20;
// An SSL TLV starts with a byte of flags and a four-byte result, and then holds TLVs of its own.
constexpr std::size_t ssl_prefix_size = 5;

const StringMap<std::uint8_t> types{
    {"alpn", 0x01}, {"authority", 0x02}, {"unique_id", 0x05}, {"ssl", ssl_type}, {"netns", 0x30}};
const StringMap<std::uint8_t> ssl_types{
    {"version", 0x21}, {"cn", 0x22}, {"cipher", 0x23}, {"sig_alg", 0x24}, {"key_alg", 0x25}};

Variable of_endpoint(Side side, bool is_port) {
  return {[side, is_port](Exchange& exchange) -> Value {
    const ProxyHeader* header = exchange.connection->proxy_header.get();
    if (!header || !(header->*side)) return std::nullopt;
    const Endpoint& endpoint = *(header->*side);
    return is_port ? exchange.arena.keep_integer(endpoint.port) : exchange.arena.keep(endpoint.address.text());
  }};
}

// Takes a name such as "alpn", or a number such as "0x01".
std::optional<std::uint8_t> type_named(std::string_view name, const StringMap<std::uint8_t>& known) {
  if (const auto found = known.find(name); found != known.end()) return found->second;
  std::uint8_t type = 0;
  if (!name.starts_with("0x")) return std::nullopt;
  const auto [end, error] = std::from_chars(name.data() + 2, name.data() + name.size(), type, 16);
  return error == std::errc{} && end == name.data() + name.size() ? std::optional{type} : std::nullopt;
}

Variable of_tlv(std::string_view written) {
  const std::string name = lower_case(written);
  const bool is_in_ssl = name.starts_with("ssl_");
  const std::optional<std::uint8_t> type = is_in_ssl ? type_named(name.substr(4), ssl_types) : type_named(name, types);
  return {[is_in_ssl, type, is_verify = name == "ssl_verify"](Exchange& exchange) -> Value {
    const ProxyHeader* header = exchange.connection->proxy_header.get();
    if (!header) return std::nullopt;
    if (!is_in_ssl) return type ? find_tlv(header->tlvs, *type) : std::nullopt;
    const std::string_view ssl = find_tlv(header->tlvs, ssl_type).value_or("");
    if (ssl.size() < ssl_prefix_size) return std::nullopt;
    if (!is_verify) return type ? find_tlv(ssl.substr(ssl_prefix_size), *type) : std::nullopt;
    return exchange.arena.keep_integer(boost::endian::load_big_u32(reinterpret_cast<const unsigned char*>(&ssl[1])));
  }};
}

// The server reads the header, because it comes before TLS. This feature gives its variables.
class ProxyProtocol final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.variable("proxy_protocol_addr", of_endpoint(&ProxyHeader::source, false));
    registry.variable("proxy_protocol_port", of_endpoint(&ProxyHeader::source, true));
    registry.variable("proxy_protocol_server_addr", of_endpoint(&ProxyHeader::destination, false));
    registry.variable("proxy_protocol_server_port", of_endpoint(&ProxyHeader::destination, true));
    registry.variable_family("proxy_protocol_tlv_", of_tlv);
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<ProxyProtocol>(); }

}  // namespace sluice::features::proxy_protocol
