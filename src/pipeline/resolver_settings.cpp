#include "sluice/pipeline/resolver_settings.hpp"

namespace sluice {
namespace {

constexpr std::uint16_t dns_port = 53;

}  // namespace

Resolver resolver_in(const Directive& block) {
  Resolver resolver;
  if (const Argument* timeout = block.inherited_value("resolver_timeout")) resolver.timeout = timeout->duration();
  const Directive* directive = block.inherited("resolver");
  if (!directive) return resolver;
  for (const Argument& word : directive->args) {
    const std::string& text = word.text();
    if (text.starts_with("valid=")) {
      resolver.valid = word.slice(6).duration();
    } else if (text.starts_with("ipv4=") || text.starts_with("ipv6=")) {
      (text[3] == '4' ? resolver.ipv4 : resolver.ipv6) = word.slice(5).flag();
    } else if (text == "local=on") {
      // OpenResty names the system's servers this way. They are already the default here.
    } else if (const auto server = HostPort::parse(text, dns_port); server && server->path.empty()) {
      resolver.servers.push_back(*server);
    } else {
      word.fail_expecting("an address, valid=TIME, ipv4=off or ipv6=off");
    }
  }
  if (!resolver.ipv4 && !resolver.ipv6) directive->fail(R"("resolver" needs either IPv4 or IPv6)");
  return resolver;
}

}  // namespace sluice
