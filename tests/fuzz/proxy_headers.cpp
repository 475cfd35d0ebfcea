// A PROXY header is whole at exactly one length, whatever follows it.

#include "fuzz.hpp"
#include "sluice/http/proxy_protocol.hpp"

namespace sluice {

void try_input(std::string_view input) {
  using State = ParsedProxyHeader::State;
  const ParsedProxyHeader parsed = parse_proxy_header(input);
  if (parsed.state != State::complete) return;
  require(parsed.size <= input.size() && parsed.size <= ProxyHeader::largest);
  require(parse_proxy_header(input.substr(0, parsed.size - 1)).state == State::incomplete);
  const ProxyHeader alone = parse_proxy_header(input.substr(0, parsed.size)).header;
  require(alone.source == parsed.header.source && alone.tlvs == parsed.header.tlvs);
  require(find_tlv(alone.tlvs, input.back()).value_or("").size() <= alone.tlvs.size());
}

}  // namespace sluice
