#include "features/auth/auth_request.hpp"

#include <set>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/subrequest.hpp"

namespace sluice::features::auth {
namespace {

using Assignments = AuthRequestDirectives::Assignments;

constexpr Error undecided{500, "auth_failed", "the authentication service gave no decision", Fault::upstream};

class SubrequestGuard final : public Handler {
 public:
  SubrequestGuard(std::string_view uri, std::shared_ptr<const Assignments> assignments)
      : uri_(uri), assignments_(std::move(assignments)) {}

  Step run(Exchange& exchange) const override { return authorize(exchange); }

 private:
  Task<Verdict> authorize(Exchange& exchange) const {
    Exchange* answer = co_await run_subrequest(exchange, uri_);
    const int status = answer ? answer->response.status : 0;
    if (answer && assignments_) {
      for (const auto& [variable, value] : *assignments_) variable->write(exchange, value.render(*answer));
    }
    if (status >= 200 && status < 300) {
      exchange.client.checked_by |= source::auth_request;
      co_return Verdict::next;
    }
    if (status != 401 && status != 403) {
      exchange.log(Level::error, fmt::format("auth request unexpected status: {}", status));
      co_return exchange.fail(undecided);
    }
    for (const Field& field : answer->response.headers) {
      const bool is_challenge = status == 401 && equals_ignoring_case(field.name, "WWW-Authenticate");
      if (is_challenge) exchange.response.headers.add(field.name, field.value);
    }
    co_return exchange.fail(status);
  }

  std::string_view uri_;
  std::shared_ptr<const Assignments> assignments_;
};

}  // namespace

void AuthRequestDirectives::declare(Registry& registry) {
  registry.directive({"auth_request", any_http_level_or_limit_except});
  registry.directive({"auth_request_set", any_http_level, 2, 2, true});
}

void AuthRequestDirectives::define(Loader& loader) {
  for (const Directive* directive : loader.everywhere("auth_request_set")) loader.define_variable((*directive)[0]);
}

void AuthRequestDirectives::record_sources(Loader& loader) {
  std::set<const Variable*> set_elsewhere;
  for (const Directive* set : loader.everywhere("set")) set_elsewhere.insert(&loader.define_variable((*set)[0]));
  for (const Directive* set : loader.everywhere("auth_request_set")) {
    const Variable& variable = loader.define_variable((*set)[0]);
    loader.add_sources(variable, source::auth_request);
    loader.derive(variable, loader.compile((*set)[1]), source::credential | source::query);
    if (!set_elsewhere.contains(&variable)) loader.set_empty_without(variable, source::auth_request);
  }
}

void AuthRequestDirectives::compile(RouteBuilder& route) {
  Loader& loader = route.loader();
  auto assignments = assignments_.of(route, [&loader](Directives listed) {
    auto made = std::make_shared<Assignments>();
    for (const Directive* set : listed)
      made->push_back({&loader.define_variable((*set)[0]), loader.compile((*set)[1])});
    return made;
  });
  const Directive* directive = route.inherited("auth_request");
  if (!directive || (*directive)[0] == "off") return;
  if (!(*directive)[0].text().starts_with('/')) (*directive)[0].fail_expecting(R"(a URI that starts with "/", or off)");
  route.authorize(std::make_shared<SubrequestGuard>((*directive)[0].text(), std::move(assignments)), *directive,
                  AccessStage::authentication);
}

}  // namespace sluice::features::auth
