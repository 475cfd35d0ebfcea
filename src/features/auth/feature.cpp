#include "sluice/feature.hpp"

#include "features/auth/api_key.hpp"
#include "features/auth/auth_request.hpp"
#include "features/auth/jwt.hpp"

namespace sluice::features::auth {
namespace {

// A location that has several of these needs all of them to pass.
class Auth final : public Feature {
 public:
  void declare(Registry& registry) override {
    ApiKeyDirectives::declare(registry);
    JwtDirectives::declare(registry);
    AuthRequestDirectives::declare(registry);
  }

  void define(Loader& loader) override { AuthRequestDirectives::define(loader); }

  void compile(RouteBuilder& route) override {
    api_key_.compile(route);
    jwt_.compile(route);
    auth_request_.compile(route);
  }

 private:
  ApiKeyDirectives api_key_;
  JwtDirectives jwt_;
  AuthRequestDirectives auth_request_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Auth>(); }

}  // namespace sluice::features::auth
