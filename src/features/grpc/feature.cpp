#include "sluice/upstream/http_request.hpp"
#include "sluice/upstream/pass_handler.hpp"

namespace sluice::features::grpc {
namespace {

class GrpcProtocol final : public upstream::Protocol {
 public:
  struct Settings : upstream::Settings {
    std::shared_ptr<const upstream::SetHeaders> set_headers;
  };
  struct Address : upstream::ServerAddress {
    static std::optional<Address> of(std::string_view text) {
      const std::optional<ServerAddress> server = with_schemes(text, "grpc://", "grpcs://");
      return server ? std::optional{Address{*server}} : std::nullopt;
    }
  };

  GrpcProtocol(const Settings& settings, const Address& address) : settings_(settings), address_(address) {}

  upstream::CodecFactory codec() const override { return nullptr; }
  bool can_stream_unknown_length() const override { return true; }

  upstream::Http2Head http2_head(Exchange& exchange) const override {
    upstream::Http2Head head{.authority = settings_.set_headers->host_for(exchange, address_.host_header())};
    upstream::append_request_target(head.path, exchange.request);
    settings_.set_headers->for_each_field(
        exchange, true, [&head](std::string_view name, std::string_view value) { head.fields.add(name, value); });
    // A gRPC server requires it, and it is true: trailers are always passed on.
    head.fields.set("te", "trailers");
    return head;
  }

 private:
  const Settings& settings_;
  const Address& address_;
};

class Grpc final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("grpc_pass", 1, 1, {"location", "if", "limit_except"});
    shared_.declare(registry);
    upstream::UpstreamTls::declare(registry, "grpc_");
    registry.directive({"grpc_set_header", any_http_level, 2, 2, true});
  }

  void compile(RouteBuilder& route) override {
    if (!shared_.is_worth_reading(route)) return;
    GrpcProtocol::Settings settings{shared_.read(route), upstream::SetHeaders::of(route, set_headers_)};
    if (const Directive* directive = route.own("grpc_pass"))
      upstream::set_pass<GrpcProtocol>(*directive, std::move(settings), route, "grpc_");
  }

 private:
  upstream::SettingsReader shared_{"grpc_", upstream::Family::grpc};
  InheritedList<upstream::SetHeaders> set_headers_{"grpc_set_header"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Grpc>(); }

}  // namespace sluice::features::grpc
