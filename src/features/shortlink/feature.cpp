#include "sluice/pipeline/feature.hpp"

#include <deque>

#include "features/shortlink/admin_routes.hpp"
#include "features/shortlink/create_route.hpp"
#include "features/shortlink/handlers.hpp"
#include "features/shortlink/redirect.hpp"

namespace sluice::features::shortlink {
namespace {

class ShortLinks final : public Feature, public AdminRoutes {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"shortlink_create", "shortlink_qr"}) registry.content_directive(name, 0, 0);
    for (const auto* name : {"shortlink_redirect", "shortlink_form"}) registry.content_directive(name, 1, 1);
    registry.content_directive("shortlink_stats", 0, 1);
    for (const auto* name :
         {"shortlink_base_url", "shortlink_ttl", "shortlink_keep_expired", "shortlink_codes", "geoip_database"})
      registry.setting(name);
    registry.variable("shortlink_count", {.read = count_of_links, .needs_body = true});
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    auto countries = countries_.of(
        route, [&loader](Directives listed) { return std::make_shared<Countries>((*listed[0])[0], loader); });
    const SiteSettings settings{route};
    const auto new_site = [&]() -> const Site& { return sites_.emplace_back(route, settings, entrances_); };
    if (const Directive* directive = route.own("shortlink_create"))
      route.set_content(make_create(new_site()), *directive);
    if (const Directive* directive = route.own("shortlink_redirect")) {
      const Site& site = new_site();
      const Template code = loader.compile_exact((*directive)[0]);
      entrances_.emplace(&route.block(),
                         Entrance{code, site.redis_name(), route.router(), path_before_code(route.block())});
      route.set_content(std::make_shared<Redirect>(site, code, std::move(countries)), *directive);
    }
    if (const Directive* directive = route.own("shortlink_stats"))
      route.set_content(make_statistics(*directive, new_site(), loader), *directive);
    if (const Directive* directive = route.own("shortlink_qr")) route.set_content(make_qr(new_site()), *directive);
    if (const Directive* directive = route.own("shortlink_form"))
      route.set_content(make_form((*directive)[0]), *directive);
  }

  void start() override {
    for (Site& site : sites_) site.find_entrance();
  }

  std::vector<AdminRoute> admin_routes() const override {
    // It acts as its own server's shortlink_create would, or else as the nearest thing to that.
    return link_routes([this](const Exchange& exchange) {
      const auto rank = [server = exchange.block().enclosing("server")](const Site& site) {
        return std::pair{site.block().enclosing("server") == server, site.block().find("shortlink_create") != nullptr};
      };
      return sites_.empty() ? nullptr : &*std::ranges::max_element(sites_, {}, rank);
    });
  }

 private:
  Entrances entrances_;
  std::deque<Site> sites_;
  InheritedList<Countries> countries_{"geoip_database"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<ShortLinks>(); }

}  // namespace sluice::features::shortlink
