#include "sluice/feature.hpp"

#include <deque>

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include "features/shortlink/admin_routes.hpp"
#include "features/shortlink/create_route.hpp"
#include "features/shortlink/qr.hpp"
#include "features/shortlink/redirect.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/crypto.hpp"
#include "sluice/fields.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::int64_t public_visits = 100;
constexpr std::string_view form_page =
#include "features/shortlink/form.html.inc"
    ;

class Create final : public Handler {
 public:
  explicit Create(const Site& site) : site_(site) {}

  Step run(Exchange& exchange) const override {
    return exchange.request.method == "POST" ? Step{read_and_answer(exchange)} : Step{exchange.refuse_method("POST")};
  }

 private:
  Task<Verdict> read_and_answer(Exchange& exchange) const {
    const std::optional<Error> error = co_await exchange.read_whole_body();
    if (error) co_return exchange.fail(*error);
    const Verdict verdict = co_await answer_create(site_, exchange);
    co_return verdict;
  }

  const Site& site_;
};

// A GET about the link that ?code= names.
class AboutLink final : public Handler {
 public:
  using Answer = std::function<Task<Verdict>(std::string code, Exchange&)>;
  explicit AboutLink(Answer answer) : answer_(std::move(answer)) {}

  Step run(Exchange& exchange) const override { return check_and_answer(exchange); }

 private:
  Task<Verdict> check_and_answer(Exchange& exchange) const {
    if (exchange.request.method != "GET" && !exchange.request.is_head()) co_return exchange.refuse_method("GET, HEAD");
    try {
      const std::string code = exchange.query("code").value_or("");
      if (code.empty()) throw BadInput{"code parameter is required", "code_required"};
      const Task<Verdict> answering = answer_(code, exchange);
      const Verdict verdict = co_await answering;
      co_return verdict;
    } catch (const BadInput& fault) {
      co_return fault.refuse(exchange);
    }
  }

  Answer answer_;
};

class Form final : public Handler {
 public:
  explicit Form(const Argument& action) {
    if (!action.text().starts_with('/')) action.fail_expecting("the path of a shortlink_create location");
    append_percent_encoded(action_, action.text(), unsafe_in::path.with("&'"));
  }

  Step run(Exchange& exchange) const override {
    const std::string nonce = to_hex(random_bytes(16));
    const auto policy = fmt::format(
        "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; "
        "img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
        nonce);
    exchange.response.headers.set("Content-Security-Policy", exchange.arena.keep(policy));
    std::string page{form_page};
    boost::replace_all(page, "%NONCE%", nonce);
    boost::replace_all(page, "%ACTION%", action_);
    return exchange.respond(200, exchange.arena.keep(page), "text/html; charset=utf-8");
  }

 private:
  std::string action_;
};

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
    if (const Directive* directive = route.own("shortlink_create")) {
      route.set_content(std::make_shared<Create>(sites_.emplace_back(route, entrances_)), *directive);
    }
    if (const Directive* directive = route.own("shortlink_redirect")) {
      const Site& site = sites_.emplace_back(route, entrances_);
      const Template code = loader.compile((*directive)[0]);
      entrances_.emplace(&route.block(),
                         Entrance{code, site.redis_name(), route.probe(), path_before_code(route.block())});
      route.set_content(std::make_shared<Redirect>(site, code, std::move(countries)), *directive);
    }
    if (const Directive* directive = route.own("shortlink_stats"))
      route.set_content(statistics(*directive, route), *directive);
    if (const Directive* directive = route.own("shortlink_qr")) {
      const auto answer = [&site = sites_.emplace_back(route, entrances_)](std::string code, Exchange& exchange) {
        return answer_qr(std::move(code), site, exchange);
      };
      route.set_content(std::make_shared<AboutLink>(answer), *directive);
    }
    if (const Directive* directive = route.own("shortlink_form"))
      route.set_content(std::make_shared<Form>((*directive)[0]), *directive);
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
  RouteBuilder::HandlerPtr statistics(const Directive& directive, RouteBuilder& route) {
    if (!directive.args.empty()) directive[0].one_of({"public"});
    const Reader others = directive.args.empty() ? Reader::anyone : Reader::anyone_with_visits;
    return std::make_shared<AboutLink>(
        [&site = sites_.emplace_back(route, entrances_), others, admins = route.loader().providers<AdminAccess>()](
            std::string code, Exchange& exchange) {
          const bool is_admin =
              std::ranges::any_of(admins, [&](const AdminAccess* admin) { return admin->has_admin_token(exchange); });
          return answer_statistics(std::move(code), is_admin ? Reader::admin : others, public_visits, site, exchange);
        });
  }

  Entrances entrances_;
  std::deque<Site> sites_;
  InheritedList<Countries> countries_{"geoip_database"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<ShortLinks>(); }

}  // namespace sluice::features::shortlink
