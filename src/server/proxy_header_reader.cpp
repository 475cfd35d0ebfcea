#include "server/proxy_header_reader.hpp"

namespace sluice {

Task<ParsedProxyHeader> read_proxy_header(Stream& stream, Duration timeout) {
  constexpr std::size_t step = 512;
  const Instant deadline = Clock::now() + timeout;
  std::string received;
  ParsedProxyHeader parsed;
  while (parsed.state == ParsedProxyHeader::State::incomplete) {
    Io result = co_await stream.readable(time_until(deadline));
    const std::size_t before = received.size();
    if (result == Io::ok) result = stream.peek_into(received, step);
    if (result == Io::would_block) continue;
    if (result != Io::ok) break;
    parsed = parse_proxy_header(received);
    stream.skip((parsed.state == ParsedProxyHeader::State::complete ? parsed.size : received.size()) - before);
  }
  co_return parsed;
}

}  // namespace sluice
