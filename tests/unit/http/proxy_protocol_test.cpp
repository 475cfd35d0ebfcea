#include "sluice/http/proxy_protocol.hpp"

#include <gtest/gtest.h>

namespace sluice {
namespace {

using namespace std::string_literals;
using State = ParsedProxyHeader::State;

const std::string signature = "\r\n\r\n\0\r\nQUIT\n"s;

TEST(ProxyHeader, EveryPrefixIsIncompleteAndWhatFollowsIsLeftAlone) {
  for (const std::string& header :
       {"PROXY TCP4 192.0.2.1 192.0.2.2 258 443\r\n"s,
        signature + "\x21\x11\0\x11\xc0\0\x02\x01\xc0\0\x02\x02\x01\x02\x01\xbb\x01\0\x02h2"s}) {
    for (std::size_t size = 0; size < header.size(); ++size)
      EXPECT_EQ(parse_proxy_header(header.substr(0, size)).state, State::incomplete) << size;
    const ParsedProxyHeader parsed = parse_proxy_header(header + "GET / HTTP/1.1\r\n");
    EXPECT_EQ(parsed.size, header.size());
    EXPECT_EQ(parsed.header.source.value_or(Endpoint{}).text(), "192.0.2.1:258");
    EXPECT_EQ(parsed.header.destination.value_or(Endpoint{}).text(), "192.0.2.2:443");
  }
}

TEST(ProxyHeader, MalformedHeadersAreInvalid) {
  for (const std::string& header :
       {"GET / HTTP/1.1\r\n"s, "PROXY TCP4 ::1 ::1 1 1\r\n"s, "PROXY TCP4 192.0.2.1 192.0.2.2 65536 1\r\n"s,
        "PROXY TCP4 192.0.2.1 192.0.2.2 1 1 1\r\n"s, "PROXY " + std::string(101, 'x'), signature + "\x31\x11\0\0"s,
        signature + "\x21\x11\0\x01x"s, signature + "\x21\x11\xff\xff"})
    EXPECT_EQ(parse_proxy_header(header).state, State::invalid) << header;
}

TEST(ProxyHeader, ATlvThatOverrunsIsNotFound) {
  EXPECT_EQ(find_tlv("\x01\0\x01x\x02\0\x02yz"s, 2), "yz");
  EXPECT_EQ(find_tlv("\x01\0\x01x\x02\0\x03yz"s, 2), std::nullopt);
}

}  // namespace
}  // namespace sluice
