#include "sluice/pipeline/feature.hpp"

#include <map>

#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::error_page {
namespace {

// Returns the status that selects the error page. TLS errors use nginx's codes 495 to 497, but reach the client as 400.
int code_of(const Exchange& exchange) {
  const std::string_view label = exchange.error ? exchange.error->label : "";
  if (label == errors::bad_certificate.label) return 495;
  if (label == errors::no_certificate.label) return 496;
  return label == errors::plain_http.label ? 497 : exchange.response.status;
}

// Saves the backend's outcome first, because the error page's status will not show what the backend did.
void enter_error_page(Exchange& exchange, bool is_recursive) {
  std::optional<BackendOutcome>& earlier = exchange.backend.earlier_outcome;
  // A refusal changed nothing, so what a later backend did counts instead.
  if (!earlier || (earlier->status / 100 == 4 && exchange.backend.was_reached)) earlier = exchange.backend_outcome();
  exchange.routing.may_use_error_page = is_recursive;
  exchange.backend.was_reached = false;
  exchange.routing.in_error_page = true;
}

class Pages final : public ErrorPages {
 public:
  Pages(Directives directives, RouteBuilder& route) {
    for (const Directive* directive : directives) {
      std::span<const Argument> codes{directive->args};
      const Argument& target = codes.back();
      Page page{route.loader().compile(target)};
      codes = codes.first(codes.size() - 1);
      if (codes.back().text().starts_with('=')) {
        page.status = codes.back() == "=" ? 0 : static_cast<int>(codes.back().slice(1).integer(200, 999));
        codes = codes.first(codes.size() - 1);
      }
      if (codes.empty()) directive->fail(R"("error_page" needs a status, such as 404)");
      if (target.text().starts_with('@') && page.target.constant()) route.require_named_location(target);
      for (const Argument& code : codes) pages_.emplace(code.integer(300, 599), page);
    }
  }

  bool covers(int status) const override { return pages_.contains(status); }

  Verdict run(Exchange& exchange) const override {
    const auto page = pages_.find(code_of(exchange));
    if (page == pages_.end() || !exchange.routing.may_use_error_page) return Verdict::next;
    const Argument* recursive = exchange.block().inherited_value("recursive_error_pages");
    const bool is_recursive = recursive && recursive->flag();
    const std::string_view target = page->second.target.render(exchange);
    const int status = page->second.status.value_or(exchange.response.status);
    if (!target.starts_with('/') && !target.starts_with('@')) {
      enter_error_page(exchange, is_recursive);
      exchange.redirect(is_redirect(status) ? status : 302, target);
      return Verdict::next;
    }
    Request& request = exchange.request;
    if (target.starts_with('/')) {
      if (!request.is_head()) request.method = "GET";
      request.body_dropped = true;
    } else if (request.has_body() && !exchange.body.rewind()) {
      exchange.log(Level::warn, "the error page is not used, since the request's body cannot be read again");
      return Verdict::next;
    }
    exchange.response.headers.remove("Content-Type");
    enter_error_page(exchange, is_recursive);
    exchange.response.status = 0;
    exchange.response.body = {};
    exchange.response.hidden_fields = {};
    exchange.response.cached_body = nullptr;
    exchange.response.content_length.reset();
    exchange.routing.status_override = status;
    return exchange.redirect_internally(target);
  }

 private:
  struct Page {
    Template target;
    std::optional<int> status;  // An absent status keeps the error's status, and 0 takes the page's status.
  };

  std::map<int, Page> pages_;
};

class ErrorPage final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"error_page", any_http_level_or_if, 2, DirectiveRule::many, true});
    registry.setting("recursive_error_pages");
  }

  void compile(RouteBuilder& route) override {
    route.flag("recursive_error_pages", false);
    route.set_error_pages(
        pages_.of(route, [&route](Directives listed) { return std::make_shared<Pages>(listed, route); }));
  }

 private:
  InheritedList<Pages> pages_{"error_page"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<ErrorPage>(); }

}  // namespace sluice::features::error_page
