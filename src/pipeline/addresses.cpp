#include "pipeline/addresses.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "net/socket_address.hpp"

namespace sluice {
namespace {

constexpr IpAddress any_v4{IpAddress::Family::v4};
constexpr IpAddress any_v6{IpAddress::Family::v6};

std::set<Endpoint> endpoints_named_by(const Argument& address, Loader& loader) {
  const std::string& text = address.text();
  if (text == "*") return {{any_v4, 80}};
  if (text.starts_with("*:") || std::ranges::all_of(text, is_digit)) {
    const Argument port = address.slice(text.starts_with('*') ? 2 : 0);
    return {{any_v4, static_cast<std::uint16_t>(port.integer(1, 65535))}};
  }
  const std::vector<Endpoint> endpoints = resolve_blocking(loader.server_address(address, 80));
  if (endpoints.empty()) address.fail("host not found in \"" + address.shown() + R"(" of "listen")");
  return {endpoints.begin(), endpoints.end()};
}

int socket_buffer_size(const Argument& size) {
  if (size.size() > 1024 * 1024 * 1024) size.fail_expecting("a size of at most 1g");
  return static_cast<int>(size.size());
}

// Reads "on", "off" or "IDLE:INTERVAL:COUNT", in which any part may be empty.
std::optional<std::array<int, 3>> read_keepalive(const Argument& given) {
  if (given == "off") return std::nullopt;
  std::array<int, 3> values{};
  const std::string& text = given.text();
  for (std::size_t i = 0, at = 0; given != "on" && i < values.size() && at < text.size(); ++i) {
    const Argument part = given.slice(at, std::min(text.find(':', at), text.size()) - at);
    at += part.text().size() + 1;
    if (part == "") continue;
    constexpr std::int64_t most_seconds = 32'767;
    const std::int64_t value =
        i == 2 ? part.integer(1, 127) : std::chrono::ceil<std::chrono::seconds>(part.duration()).count();
    values[i] = static_cast<int>(std::min(value, most_seconds));
  }
  return values;
}

}  // namespace

void Addresses::add(const VirtualServer& server, const Directive& block, Loader& loader) {
  const auto entry_for = [this](const Endpoint& endpoint, const std::string& shown) -> Entry& {
    return entries_.try_emplace(endpoint, Entry{{endpoint, shown}}).first->second;
  };
  if (!block.find("listen")) {
    const Endpoint endpoint{any_v4, static_cast<std::uint16_t>(::geteuid() == 0 ? 80 : 8000)};
    entry_for(endpoint, endpoint.text()).hosts.add(server, block, nullptr, loader);
  }
  std::set<Endpoint> taken;
  for (const Directive* listen : block.all("listen")) {
    const Argument& address = (*listen)[0];
    const Options options{
        *listen,
        1,
        {"default_server", "default", "backlog=", "ipv6only=", "reuseport", "so_keepalive=", "deferred", "ssl", "http2",
         "proxy_protocol", "bind", "rcvbuf=", "sndbuf=", "fastopen=", "quic"}};
    if (options.has("quic")) listen->fail(R"("quic" in "listen" is not supported by Sluice)");

    const bool is_default = options.has("default_server") || options.has("default");
    for (const Endpoint& endpoint : endpoints_named_by(address, loader)) {
      if (!taken.insert(endpoint).second) listen->fail("a duplicate listen " + address.shown());
      Entry& entry = entry_for(endpoint, address.expansions().empty() ? endpoint.text() : address.shown());
      if (const Argument* backlog = options.find("backlog")) {
        entry.settings.backlog = static_cast<int>(backlog->integer(1, 1'000'000));
      }
      if (const Argument* given = options.find("so_keepalive")) entry.settings.keepalive = read_keepalive(*given);
      if (const Argument* only = options.find("ipv6only")) entry.settings.ipv6_only = only->flag();
      if (const Argument* size = options.find("rcvbuf")) entry.settings.receive_buffer = socket_buffer_size(*size);
      if (const Argument* size = options.find("sndbuf")) entry.settings.send_buffer = socket_buffer_size(*size);
      if (const Argument* queue = options.find("fastopen"))
        entry.settings.fast_open_queue = static_cast<int>(queue->integer(0, 1'000'000));
      if (options.has("ssl")) entry.hosts.secured_by = listen;
      entry.hosts.listens_for_http2 |= options.has("http2");
      entry.hosts.expects_proxy_header |= options.has("proxy_protocol");
      entry.hosts.add(server, block, is_default ? listen : nullptr, loader);
    }
  }
}

void Addresses::check_certificates() const {
  for (const auto& [endpoint, entry] : entries_) {
    if (!entry.hosts.secured_by || entry.hosts.default_server().tls.context) continue;
    entry.hosts.secured_by->fail("the default server for " + entry.settings.shown + R"( needs an "ssl_certificate")",
                                 "ssl_certificate");
  }
}

const Addresses::Entry* Addresses::wildcard_for(const Endpoint& endpoint) const {
  if (!endpoint.path.empty()) return nullptr;
  const auto same_family = entries_.find({IpAddress{endpoint.address.family}, endpoint.port});
  if (same_family != entries_.end()) return &same_family->second;
  const auto dual = entries_.find({any_v6, endpoint.port});
  return dual != entries_.end() && !dual->second.settings.ipv6_only ? &dual->second : nullptr;
}

std::vector<ListenSettings> Addresses::sockets() const {
  std::vector<ListenSettings> sockets;
  for (const auto& [endpoint, entry] : entries_) {
    const Entry* wildcard = wildcard_for(endpoint);
    if (!wildcard || wildcard == &entry) sockets.push_back(entry.settings);
  }
  return sockets;
}

const VirtualHosts* Addresses::find(const Endpoint& local) const {
  const auto exact = entries_.find(local);
  const Entry* entry = exact == entries_.end() ? wildcard_for(local) : &exact->second;
  return entry ? &entry->hosts : nullptr;
}

}  // namespace sluice
