#include "sluice/pipeline/feature.hpp"

#include "features/auth/api_key.hpp"
#include "features/auth/auth_request.hpp"
#include "features/auth/basic_auth.hpp"
#include "features/auth/jwt.hpp"
#include "features/auth/refusal_delay.hpp"

namespace sluice::features::auth {
namespace {

// A request must pass every kind of authentication that its location configures, unless it says `satisfy any`.
class Auth final : public Feature, public Authenticator {
 public:
  void declare(Registry& registry) override {
    BasicAuthDirectives::declare(registry);
    ApiKeyDirectives::declare(registry);
    registry.setting("auth_delay");
    JwtDirectives::declare(registry);
    AuthRequestDirectives::declare(registry);
  }

  void define(Loader& loader) override { AuthRequestDirectives::define(loader); }

  void configure(Loader& loader) override {
    ApiKeyDirectives::record_sources(loader);
    JwtDirectives::record_sources(loader);
    AuthRequestDirectives::record_sources(loader);
  }

  Sources checks_in(const Directive& block) const override {
    const auto if_on = [&block](std::string_view name, Sources kind) {
      const Argument* value = block.inherited_value(name);
      return value && *value != "off" ? kind : 0;
    };
    return if_on("auth_basic", source::password) | if_on("auth_key", source::api_key) |
           if_on("auth_jwt", source::token) | if_on("auth_request", source::auth_request);
  }

  void compile(RouteBuilder& route) override {
    BasicAuthDirectives::compile(route);
    api_key_.compile(route);
    jwt_.compile(route);
    auth_request_.compile(route);
    if (const Duration delay = route.duration("auth_delay", {}); delay > Duration{0})
      route.add_filter(FilterStage::commit, make_refusal_delay(delay));
  }

 private:
  ApiKeyDirectives api_key_;
  JwtDirectives jwt_;
  AuthRequestDirectives auth_request_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Auth>(); }

}  // namespace sluice::features::auth
