#include "features/shortlink/handlers.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/core.h>

#include "features/shortlink/create_route.hpp"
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

class Create final : public Handler {
 public:
  explicit Create(const Site& site) : site_(site) {}

  Step run(Exchange& exchange) const override {
    return exchange.request.method == "POST" ? Step{read_and_answer(exchange)} : Step{exchange.refuse_method("POST")};
  }

 private:
  Task<Verdict> read_and_answer(Exchange& exchange) const {
    const std::optional<Error> error = co_await exchange.body.load();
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
    if (!exchange.request.is_get_or_head()) co_return exchange.refuse_method("GET, HEAD");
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

}  // namespace

RouteBuilder::HandlerPtr make_create(const Site& site) { return std::make_shared<Create>(site); }

RouteBuilder::HandlerPtr make_statistics(const Directive& directive, const Site& site, Loader& loader) {
  if (!directive.args.empty()) directive[0].one_of({"public"});
  const Reader others = directive.args.empty() ? Reader::anyone : Reader::anyone_with_visits;
  return std::make_shared<AboutLink>(
      [&site, others, admins = loader.providers<AdminAccess>()](std::string code, Exchange& exchange) {
        const bool is_admin =
            std::ranges::any_of(admins, [&](const AdminAccess* admin) { return admin->has_admin_token(exchange); });
        return answer_statistics(std::move(code), is_admin ? Reader::admin : others, public_visits, site, exchange);
      });
}

RouteBuilder::HandlerPtr make_qr(const Site& site) {
  return std::make_shared<AboutLink>(
      [&site](std::string code, Exchange& exchange) { return answer_qr(std::move(code), site, exchange); });
}

RouteBuilder::HandlerPtr make_form(const Argument& action) { return std::make_shared<Form>(action); }

}  // namespace sluice::features::shortlink
