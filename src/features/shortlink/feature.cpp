#include "sluice/pipeline/feature.hpp"

#include <deque>

#include "features/shortlink/admin_routes.hpp"
#include "features/shortlink/create_request.hpp"
#include "features/shortlink/handlers.hpp"
#include "features/shortlink/redirect.hpp"

namespace sluice::features::shortlink {
namespace {

class ShortLinks final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"shortlink_create", "shortlink_qr"}) registry.content_directive(name, 0, 0);
    registry.content_directive("shortlink_redirect", 1, 1);
    registry.content_directive("shortlink_form", 1, 2);
    for (const auto* name : {"shortlink_domains", "shortlink_schemes"})
      registry.directive({name, any_http_level, 1, DirectiveRule::many, true});
    registry.directive({"shortlink_webhook", any_http_level, 1, 2});
    registry.content_directive("shortlink_stats", 0, 1);
    for (const auto* name : {"shortlink_base_url", "shortlink_ttl", "shortlink_keep_expired", "shortlink_codes",
                             "shortlink_addresses", "geoip_database"})
      registry.setting(name);
    registry.variable("shortlink_count", {.read = count_of_links, .needs_body = true});
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    auto geoip = geoip_.of(
        route, [&loader](Directives listed) { return std::make_shared<GeoIpDatabase>((*listed[0])[0], loader); });
    const LinkSettings settings{route};
    const auto add_location = [&]() -> const LinkLocation& {
      return locations_.emplace_back(route, settings, redirects_);
    };
    if (const Directive* directive = route.own("shortlink_create"))
      route.set_content(make_create(add_location()), *directive);
    if (const Directive* directive = route.own("shortlink_redirect")) {
      const LinkLocation& location = add_location();
      const Template code = loader.compile_exact((*directive)[0]);
      redirects_.emplace(&route.block(), RedirectLocation{code, location.redis_name(), route.router(),
                                                          path_before_code(route.whole_block())});
      route.set_content(std::make_shared<Redirect>(location, code, std::move(geoip)), *directive);
    }
    if (const Directive* directive = route.own("shortlink_stats"))
      route.set_content(make_statistics(*directive, add_location(), loader), *directive);
    if (const Directive* directive = route.own("shortlink_qr")) route.set_content(make_qr(add_location()), *directive);
    if (const Directive* directive = route.own("shortlink_form")) route.set_content(make_form(*directive), *directive);
  }

  void start() override {
    for (LinkLocation& location : locations_) location.choose_redirect();
  }

  std::string_view admin_role() const override { return "links"; }

  std::vector<AdminRoute> admin_routes() const override {
    // The admin API uses the settings of its own server's shortlink_create location, or else of the closest match.
    return link_routes([this](const Exchange& exchange) {
      const auto rank = [server = exchange.block().enclosing("server")](const LinkLocation& location) {
        return std::pair{location.block().enclosing("server") == server,
                         location.block().find("shortlink_create") != nullptr};
      };
      return locations_.empty() ? nullptr : &*std::ranges::max_element(locations_, {}, rank);
    });
  }

 private:
  RedirectLocations redirects_;
  std::deque<LinkLocation> locations_;
  InheritedList<GeoIpDatabase> geoip_{"geoip_database"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<ShortLinks>(); }

}  // namespace sluice::features::shortlink
