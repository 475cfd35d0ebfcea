#include "redis/slots.hpp"

#include <boost/crc.hpp>

#include "sluice/base/text.hpp"

namespace sluice::redis {
namespace {

std::optional<HostPort> node_at(std::string_view host, std::int64_t port, const HostPort& asked) {
  if (port <= 0 || port > 65535 || host == "?") return std::nullopt;
  return HostPort{host.empty() ? asked.host : std::string{host}, static_cast<std::uint16_t>(port)};
}

}  // namespace

int slot_of(std::string_view key) {
  if (const std::size_t open = key.find('{'); open != std::string_view::npos) {
    const std::size_t close = key.find('}', open);
    if (close != std::string_view::npos && close > open + 1) key = key.substr(open + 1, close - open - 1);
  }
  boost::crc_xmodem_t crc;
  crc.process_bytes(key.data(), key.size());
  return static_cast<int>(crc.checksum() % slot_count);
}

std::optional<Redirection> read_redirection(std::string_view error, const HostPort& asked) {
  const std::string_view kind = take_until(error, ' ');
  if (kind != "MOVED" && kind != "ASK") return std::nullopt;
  const int slot = parse_integer<int>(take_until(error, ' ')).value_or(-1);
  const std::size_t colon = error.rfind(':');  // An IPv6 address comes without brackets.
  if (slot < 0 || slot >= slot_count || colon == std::string_view::npos) return std::nullopt;
  const std::optional<HostPort> to =
      node_at(error.substr(0, colon), parse_integer(error.substr(colon + 1)).value_or(0), asked);
  if (!to) return std::nullopt;
  return Redirection{kind == "MOVED", slot, *to};
}

std::vector<SlotRange> read_slot_ranges(RedisValue reply, const HostPort& asked) {
  std::vector<SlotRange> ranges;
  for (std::size_t i = 0; i < reply.size(); ++i) {
    const RedisValue range = reply[i];
    const std::int64_t first = range[0].integer();
    const std::int64_t last = range[1].integer();
    const std::optional<HostPort> primary = node_at(range[2][0].text(), range[2][1].integer(), asked);
    if (primary && first >= 0 && first <= last && last < slot_count) {
      ranges.push_back({static_cast<int>(first), static_cast<int>(last), *primary});
    }
  }
  return ranges;
}

}  // namespace sluice::redis
