#include "sluice/pipeline/feature.hpp"

#include <nlohmann/json.hpp>

#include "features/admin/api.hpp"
#include "features/admin/console.hpp"
#include "features/admin/token.hpp"
#include "sluice/base/text.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::admin {
namespace {

constexpr Error no_token{401, "unauthorized", "send the admin token as Authorization: Bearer TOKEN"};
constexpr std::uint64_t largest_upload = 1024 * 1024 * 1024;

class AdminHandler final : public Handler {
 public:
  AdminHandler(std::string_view location, const Token& token, const Api& api)
      : location_(location), token_(token), api_(api) {}

  Step run(Exchange& exchange) const override {
    std::string_view path = exchange.request.uri;
    path.remove_prefix(std::min(location_.size(), path.size()));
    if (!exchange.request.uri.ends_with('/') && path.empty()) return exchange.redirect_to_folder();
    if (path.starts_with('/')) path.remove_prefix(1);
    exchange.response.headers.set("Cache-Control", "no-store");
    exchange.response.headers.set("X-Content-Type-Options", "nosniff");
    if (!path.starts_with("api/")) return serve_console(path, exchange);
    path.remove_prefix(4);
    if (token_.is_in(exchange.request.headers)) return api_.serve(path, exchange);
    exchange.response.headers.set("WWW-Authenticate", R"(Bearer realm="sluice admin")");
    return exchange.fail(no_token);
  }

 private:
  std::string_view location_;
  const Token& token_;
  const Api& api_;
};

class Admin final : public Feature, public AdminRoutes, public AdminAccess {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("admin", 0, 0);
    registry.directive({"admin_token", {"http"}});
  }

  void configure(Loader& loader) override {
    static const std::int64_t process_started = unix_time();
    token_.configure(loader);
    sources_ = loader.providers<StatusSource>();
    const Directive& http = loader.http();
    about_ = {{"version", SLUICE_VERSION},
              {"started_at", process_started},
              {"configuration",
               {{"file", http.position.file ? *http.position.file : ""},
                {"loaded_at", unix_time()},
                {"servers", http.all("server").size()},
                {"locations", loader.everywhere("location").size()}}}};
    std::vector<AdminRoute> routes;
    for (const AdminRoutes* provider : loader.providers<AdminRoutes>()) {
      std::ranges::move(provider->admin_routes(), std::back_inserter(routes));
    }
    api_.emplace(std::move(routes));
  }

  void compile(RouteBuilder& route) override {
    const Directive* directive = route.own("admin");
    if (!directive) return;
    const std::optional<std::string_view> location = route.location_path();
    if (!location || route.whole_block()[0].text().starts_with('=')) {
      directive->fail(R"("admin" needs a prefix location, such as "location /admin/")");
    }
    route.redirect_to_trailing_slash();
    route.expects_large_bodies(largest_upload);
    route.set_content(std::make_shared<AdminHandler>(*location, token_, *api_), *directive);
  }

  bool has_admin_token(const Exchange& exchange) const override { return token_.is_in(exchange.request.headers); }

  void start() override { token_.start(); }

  std::vector<AdminRoute> admin_routes() const override {
    const auto status = [this](AdminCall& call) {
      nlohmann::json report = about_;
      report["status"] = call.exchange.worker->draining() ? "draining" : "ok";
      for (const StatusSource* source : sources_) source->report(report, *call.exchange.worker);
      return call.exchange.respond_data(report);
    };
    return {{"GET", "status", {"getStatus", "This gateway's version, configuration, Redis and upstreams"}, status}};
  }

 private:
  Token token_;
  nlohmann::json about_;
  std::vector<StatusSource*> sources_;
  std::optional<Api> api_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Admin>(); }

}  // namespace sluice::features::admin
