#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/http/forwarded_for.hpp"
#include "sluice/http/proxy_protocol.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::real_ip {
namespace {

using Networks = std::vector<Network>;

struct AddressReplaced {};

class RealAddress final : public Handler {
 public:
  RealAddress(std::shared_ptr<const Networks> trusted, std::string header, bool recursive)
      : trusted_(std::move(trusted)), header_(std::move(header)), recursive_(recursive) {}

  Step run(Exchange& exchange) const override {
    if (exchange.parent || exchange.find<AddressReplaced>() || !is_in(*trusted_, exchange.client.address))
      return Verdict::next;
    const ProxyHeader* proxied = exchange.connection->proxy_header.get();
    const std::optional<Endpoint> client =
        header_ != "proxy_protocol" ? forwarded_client(exchange.request.headers, header_, *trusted_, recursive_)
        : proxied                   ? proxied->source
                                    : std::nullopt;
    if (client) {
      exchange.client = {client->address, client->port, exchange.arena.keep(client->address.text()),
                         exchange.client.checked_by};
      exchange.state<AddressReplaced>();
    }
    return Verdict::next;
  }

 private:
  std::shared_ptr<const Networks> trusted_;
  std::string header_;
  bool recursive_;
};

std::shared_ptr<Networks> read_networks(Directives directives) {
  auto networks = std::make_shared<Networks>();
  for (const Directive* directive : directives) {
    const std::optional<Network> network = Network::parse((*directive)[0].text());
    if (!network) (*directive)[0].fail_expecting(R"(an address, a network such as 10.0.0.0/8, or "unix:")");
    networks->push_back(*network);
  }
  return networks;
}

class RealIp final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({.name = "set_real_ip_from", .in = any_http_level, .repeats = true});
    registry.setting("real_ip_header");
    registry.setting("real_ip_recursive");
    registry.variable("realip_remote_addr", {[](Exchange& x) -> Value { return x.connection->remote_text; }});
    registry.variable("realip_remote_port",
                      {[](Exchange& x) { return x.arena.keep_integer(x.connection->remote.port); }});
  }

  void compile(RouteBuilder& route) override {
    const Directive* header = route.inherited("real_ip_header");

    const std::string name = header ? (*header)[0].field_name() : "X-Real-IP";
    const bool recursive = route.flag("real_ip_recursive", false);
    const auto trusted = trusted_.of(route, read_networks);
    if (!trusted) return;
    // As in nginx, the server's settings apply on arrival, and the location's before its access checks.
    const auto handler = std::make_shared<RealAddress>(trusted, name, recursive);
    if (route.block().name == "server") {
      route.on_arrival(handler, ArrivalStage::real_address);
    } else {
      route.on_access(handler, AccessStage::preaccess);
    }
  }

 private:
  InheritedList<Networks> trusted_{"set_real_ip_from"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<RealIp>(); }

}  // namespace sluice::features::real_ip
