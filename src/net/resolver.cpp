#include "sluice/net/resolver.hpp"

#include <ares.h>

#include <algorithm>
#include <array>
#include <memory>

#include <fmt/format.h>

#include "net/socket_address.hpp"
#include "sluice/base/when_any.hpp"
#include "sluice/net/readiness.hpp"

namespace sluice {
namespace {

// Each lookup holds a socket, and clients may choose the names.
constexpr int most_lookups_per_thread = 256;
constexpr Duration first_retry{1000};
constexpr Duration shortest_time_to_live{1000};
constexpr Duration system_time_to_live{5000};

thread_local int lookups_in_flight = 0;

// One name's lookup. It has a c-ares channel of its own, so it gets a fresh source port and can be cancelled alone.
class Lookup {
 public:
  Lookup() { ++lookups_in_flight; }
  Lookup(const Lookup&) = delete;
  ~Lookup() {
    if (channel_) ares_destroy(channel_);
    --lookups_in_flight;
  }

  // `servers` is a list of "address:port" with commas, or is empty for the system's own.
  void start(const std::string& name, const std::string& servers, int family) {
    // As in nginx, a configured resolver is asked for exactly this name, with no search domain.
    char dns_then_hosts[] = "bf";
    ares_options options{.timeout = static_cast<int>(first_retry.count()), .tries = 5, .lookups = dns_then_hosts};
    const int given = ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | (servers.empty() ? 0 : ARES_OPT_LOOKUPS | ARES_OPT_DOMAINS);
    int status = ares_init_options(&channel_, &options, given);
    if (status == ARES_SUCCESS && !servers.empty()) status = ares_set_servers_ports_csv(channel_, servers.c_str());
    if (status != ARES_SUCCESS) return on_answer(this, status, 0, nullptr);
    // ARES_AI_ENVHOSTS reads the hosts file that $CARES_HOSTS names, if it is set.
    const ares_addrinfo_hints hints{ARES_AI_NOSORT | ARES_AI_ENVHOSTS, family, SOCK_STREAM};
    ares_getaddrinfo(channel_, name.c_str(), nullptr, &hints, on_answer, this);
  }

  // Waits until a socket is ready or a retry is due, and lets c-ares act on it.
  Task<> advance(Loop& loop, Instant deadline) {
    timeval retry{};
    if (ares_timeout(channel_, nullptr, &retry)) {
      const auto pause = std::chrono::seconds{retry.tv_sec} + std::chrono::microseconds{retry.tv_usec};
      deadline = std::min(deadline, Clock::now() + pause);
    }
    std::array<ares_socket_t, ARES_GETSOCK_MAXNUM> sockets{};
    const auto wanted = static_cast<unsigned>(ares_getsock(channel_, sockets.data(), ARES_GETSOCK_MAXNUM));
    const auto writes = [wanted](std::size_t i) { return (wanted >> (i + ARES_GETSOCK_MAXNUM) & 1U) != 0; };
    std::vector<Task<bool>> waits;
    for (std::size_t i = 0; i < sockets.size() && (wanted >> i & 1U) != 0; ++i)
      waits.push_back(wait_until_ready(loop, sockets[i], writes(i), deadline));
    const Task<> timeout = sleep_until(loop, deadline);
    when_any first{waits, timeout};
    co_await first;
    const auto ready = static_cast<std::size_t>(std::ranges::find(waits, false, &Task<bool>::running) - waits.begin());
    const ares_socket_t socket = ready < waits.size() && waits[ready].result() ? sockets[ready] : ARES_SOCKET_BAD;
    const bool is_writable = socket != ARES_SOCKET_BAD && writes(ready);
    // The waits end first, because c-ares may close their sockets.
    waits.clear();
    ares_process_fd(channel_, is_writable ? ARES_SOCKET_BAD : socket, is_writable ? socket : ARES_SOCKET_BAD);
  }

  std::optional<Resolved> answer;

 private:
  static void on_answer(void* lookup, int status, int /*timeouts*/, ares_addrinfo* result) {
    const std::unique_ptr<ares_addrinfo, void (*)(ares_addrinfo*)> owned{result, ares_freeaddrinfo};
    Resolved resolved{.time_to_live = forever};
    for (const ares_addrinfo_node* node = result ? result->nodes : nullptr; node; node = node->ai_next) {
      resolved.addresses.push_back(endpoint_of(node->ai_addr).address);
      resolved.time_to_live = std::min<Duration>(resolved.time_to_live, std::chrono::seconds{node->ai_ttl});
    }
    for (const ares_addrinfo_cname* alias = result ? result->cnames : nullptr; alias; alias = alias->next) {
      if (alias->ttl > 0)
        resolved.time_to_live = std::min<Duration>(resolved.time_to_live, std::chrono::seconds{alias->ttl});
    }
    if (resolved.addresses.empty()) resolved.failure = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
    resolved.is_denied = status == ARES_ENOTFOUND || status == ARES_ENODATA;
    static_cast<Lookup*>(lookup)->answer = std::move(resolved);
  }

  ares_channel channel_ = nullptr;
};

Task<Resolved> look_up(Loop& loop, const std::string& name, const std::string& servers, int family, Instant deadline) {
  if (lookups_in_flight >= most_lookups_per_thread) co_return Resolved{.failure = "too many lookups are under way"};
  Lookup lookup;
  lookup.start(name, servers, family);
  while (!lookup.answer && Clock::now() < deadline) co_await lookup.advance(loop, deadline);
  co_return lookup.answer.value_or(Resolved{.failure = "the resolver did not answer in time"});
}

}  // namespace

std::string Resolver::text() const {
  std::string text = fmt::format("{} {} {} {}", valid.value_or(Duration{-1}).count(), timeout.count(), ipv4, ipv6);
  for (const HostPort& server : servers) text += ' ' + server.text();
  return text;
}

Task<Resolved> resolve(Loop& loop, std::string name, Resolver resolver) {
  const Instant deadline = Clock::now() + resolver.timeout;
  const std::string system_servers;
  std::string servers;
  for (const HostPort& server : resolver.servers) {
    Resolved own;
    if (const std::optional<Endpoint> literal = server.endpoint()) own.addresses.push_back(literal->address);
    if (own.addresses.empty()) own = co_await look_up(loop, server.host, system_servers, AF_UNSPEC, deadline);
    for (const IpAddress& address : own.addresses)
      servers += (servers.empty() ? "" : ",") + Endpoint{address, server.port}.text();
  }
  if (servers.empty() && !resolver.servers.empty()) co_return Resolved{.failure = "the resolver has no address"};
  const int family = !resolver.ipv6 ? AF_INET : !resolver.ipv4 ? AF_INET6 : AF_UNSPEC;
  Resolved resolved = co_await look_up(loop, name, servers, family, deadline);
  resolved.time_to_live = resolver.valid.value_or(
      servers.empty() ? system_time_to_live : std::max(resolved.time_to_live, shortest_time_to_live));
  co_return resolved;
}

}  // namespace sluice
