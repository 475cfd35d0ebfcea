#include "features/shortlink/handlers.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include "features/shortlink/create_request.hpp"
#include "features/shortlink/qr.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/pipeline/admin.hpp"
#include "sluice/pipeline/feature.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::int64_t public_visits = 100;
constexpr std::string_view form_page =
#include "features/shortlink/form.html.inc"
    ;

constexpr std::string_view code_field =
    R"(<input name="custom_code" aria-label="Custom code" placeholder="Custom code, if you like" maxlength="64" autocapitalize="off">)";

class Create final : public Handler {
 public:
  explicit Create(const LinkLocation& location) : location_(location) {}

  Step run(Exchange& exchange) const override {
    return exchange.request.method == "POST" ? Step{read_and_respond(exchange)} : Step{exchange.refuse_method("POST")};
  }

 private:
  Task<Verdict> read_and_respond(Exchange& exchange) const {
    const std::optional<Error> error = co_await exchange.body.load();
    if (error) co_return exchange.fail(*error);
    const Verdict verdict = co_await handle_create(location_, false, exchange);
    co_return verdict;
  }

  const LinkLocation& location_;
};

// Handles a GET request about the link that ?code= names.
class LinkQuery final : public Handler {
 public:
  using Respond = std::function<Task<Verdict>(std::string code, Exchange&)>;
  LinkQuery(const LinkLocation& location, Respond answer) : location_(location), respond_(std::move(answer)) {}

  Step run(Exchange& exchange) const override { return check_and_respond(exchange); }

 private:
  Task<Verdict> check_and_respond(Exchange& exchange) const {
    if (!exchange.request.is_get_or_head()) co_return exchange.refuse_method("GET, HEAD");
    try {
      const std::string code = exchange.query("code").value_or("");
      if (code.empty()) throw BadInput{"code parameter is required", "code_required"};
      // As in a redirect, a domain's own link comes before the one that all hosts share.
      std::string name = location_.name_here(code, exchange);
      if (name != code) {
        const LinkLookup found = co_await location_.service(exchange).store.fetch(name);
        if (found.is_unknown()) name = code;
      }
      const Task<Verdict> responding = respond_(name, exchange);
      const Verdict verdict = co_await responding;
      co_return verdict;
    } catch (const BadInput& invalid) {
      co_return invalid.refuse(exchange);
    }
  }

  const LinkLocation& location_;
  Respond respond_;
};

class Form final : public Handler {
 public:
  explicit Form(const Directive& directive) : offers_code_(Options{directive, 1, {"custom_code"}}.has("custom_code")) {
    const Argument& action = directive[0];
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
    boost::replace_all(page, "%CODE%", offers_code_ ? code_field : "");
    boost::replace_all(page, "%ACTION%", action_);
    return exchange.respond(200, exchange.arena.keep(page), "text/html; charset=utf-8");
  }

 private:
  bool offers_code_;
  std::string action_;
};

}  // namespace

RouteBuilder::HandlerPtr make_create(const LinkLocation& location) { return std::make_shared<Create>(location); }

RouteBuilder::HandlerPtr make_statistics(const Directive& directive, const LinkLocation& location, Loader& loader) {
  if (!directive.args.empty()) directive[0].one_of({"public"});
  const Audience others = directive.args.empty() ? Audience::anyone : Audience::anyone_with_visits;
  return std::make_shared<LinkQuery>(location, [&location, others, admins = loader.providers<AdminAccess>()](
                                                   std::string code, Exchange& exchange) {
    const bool is_admin =
        std::ranges::any_of(admins, [&](const AdminAccess* admin) { return admin->has_admin_token(exchange); });
    return handle_statistics(std::move(code), is_admin ? Audience::admin : others, public_visits, location, exchange);
  });
}

RouteBuilder::HandlerPtr make_qr(const LinkLocation& location) {
  return std::make_shared<LinkQuery>(location, [&location](std::string code, Exchange& exchange) {
    return handle_qr(std::move(code), location, exchange);
  });
}

RouteBuilder::HandlerPtr make_form(const Directive& directive) { return std::make_shared<Form>(directive); }

}  // namespace sluice::features::shortlink
