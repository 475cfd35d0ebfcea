#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::charset {
namespace {

class AddCharset final : public HeaderFilter {
 public:
  AddCharset(Template charset, std::vector<std::string> types)
      : charset_(std::move(charset)), types_(std::move(types)) {}

  void filter_head(Exchange& exchange) const override {
    const std::string_view type = exchange.response.headers.find("Content-Type").value_or("");
    const auto matches_type = [type](const std::string& listed) {
      return listed == "*" || equals_ignoring_case(listed, type);
    };
    if (type.empty() || type.find(';') != std::string_view::npos || std::ranges::none_of(types_, matches_type)) return;
    const std::string_view charset = charset_.render(exchange);
    if (!charset.empty())
      exchange.response.headers.set("Content-Type", exchange.arena.join({type, "; charset=", charset}));
  }

 private:
  Template charset_;
  std::vector<std::string> types_;
};

class Charset final : public Feature {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"charset", "source_charset", "override_charset"})
      registry.directive({name, any_http_level_or_if});
    registry.directive({"charset_types", any_http_level, 1, DirectiveRule::many});
  }

  void compile(RouteBuilder& route) override {
    const Directive* charset = route.inherited("charset");
    if (!charset || (*charset)[0] == "off") return;
    if (const Directive* source = route.inherited("source_charset");
        source && !equals_ignoring_case((*source)[0].text(), (*charset)[0].text()))
      source->fail(
          R"("source_charset" is not supported by Sluice where it differs from "charset": text is not recoded)");
    if (route.flag("override_charset", false))
      route.inherited("override_charset")->fail(R"("override_charset on" is not supported by Sluice)");
    std::vector<std::string> types{"text/html",          "text/xml",        "text/plain",
                                   "text/vnd.wap.wml",   "text/javascript", "application/javascript",
                                   "application/rss+xml"};
    if (const Directive* listed = route.inherited("charset_types")) {
      types.resize(1);
      for (const Argument& type : listed->args) types.push_back(type.text());
    }
    route.add_filter(FilterStage::headers,
                     std::make_shared<AddCharset>(route.loader().compile((*charset)[0]), std::move(types)));
  }
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Charset>(); }

}  // namespace sluice::features::charset
