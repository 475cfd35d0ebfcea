#include "sluice/base/address.hpp"

#include <random>

#include <gtest/gtest.h>

namespace sluice {
namespace {

TEST(Address, ServersAreReadAsPeopleWriteThem) {
  const auto read = [](std::string_view text) {
    return HostPort::parse(text, 80).value_or(HostPort{"refused", 1}).text();
  };
  EXPECT_EQ(read("app.internal"), "app.internal:80");
  EXPECT_EQ(read("[::1]:8080"), "[::1]:8080");
  EXPECT_EQ(read("unix:/run/a:b"), "unix:/run/a:b");
  for (const char* bad : {"", ":80", "a:0", "a:65536", "a:", "::1", "[a]", "[::1]x", "a b", "unix:"}) {
    EXPECT_EQ(read(bad), "refused:1") << bad;
  }
}

TEST(Address, AMappedAddressIsItsIpv4Self) {
  EXPECT_EQ(IpAddress::parse("::ffff:192.0.2.1"), IpAddress::parse("192.0.2.1"));
  EXPECT_FALSE(Network::parse("::/0")->contains(*IpAddress::parse("192.0.2.1")));
}

TEST(Address, ANetworkHoldsExactlyWhatSharesItsPrefix) {
  std::mt19937 random{5};
  for (int round = 0; round < 5000; ++round) {
    IpAddress address{round % 2 == 0 ? IpAddress::Family::v4 : IpAddress::Family::v6};
    const unsigned width = round % 2 == 0 ? 32 : 128;
    for (unsigned i = 0; i < width / 8; ++i) address.bytes[i] = static_cast<std::uint8_t>(random());
    const auto prefix = random() % (width + 1);
    const auto flipped = random() % width;
    const Network network = Network::parse(address.text() + '/' + std::to_string(prefix)).value();
    address.bytes[flipped / 8] ^= 0x80 >> (flipped % 8);
    ASSERT_EQ(network.contains(address), flipped >= prefix) << address.text() << '/' << prefix;
  }
}

}  // namespace
}  // namespace sluice
