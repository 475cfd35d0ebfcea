#include "sluice/feature.hpp"

#include <algorithm>

#include "sluice/exchange.hpp"
#include "sluice/text.hpp"

namespace sluice::features::add_header {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [name](std::string_view known) { return equals_ignoring_case(name, known); });
}

class AddedHeaders final : public Hook {
 public:
  AddedHeaders(Directives directives, Loader& loader) {
    for (const Directive* directive : directives) {
      const Argument& name = (*directive)[0];
      if (!is_field_name(name.text())) name.fail_expecting("the name of a header");
      if (directive->args.size() > 2) (*directive)[2].one_of({"always"});
      if (is_one_of(name.text(), {"Content-Length", "Transfer-Encoding", "Connection"})) {
        loader.warn(*directive, "\"" + name.shown() + "\" is not added, since Sluice frames each reply itself");
        continue;
      }
      headers_.push_back({name.text(), loader.compile((*directive)[1]), directive->args.size() > 2,
                          is_one_of(name.text(), {"Content-Type", "ETag", "Last-Modified"})});
    }
  }

  void run(Exchange& exchange) const override {
    constexpr int successes[] = {200, 201, 204, 206, 301, 302, 303, 304, 307, 308};
    const bool succeeded = std::ranges::count(successes, exchange.response.status) > 0;
    for (const Header& header : headers_) {
      if (!succeeded && !header.always) continue;
      const std::string_view value = header.value.render(exchange);
      if (header.replaces) exchange.response.headers.remove(header.name);
      if (!value.empty()) exchange.response.headers.add(header.name, value);
    }
  }

 private:
  struct Header {
    std::string name;
    Template value;
    bool always;
    bool replaces;  // a reply may have only one
  };
  std::vector<Header> headers_;
};

class AddHeader final : public Feature {
 public:
  void declare(Registry& registry) override { registry.directive({"add_header", any_http_level, 2, 3, true}); }

  void compile(RouteBuilder& route) override {
    const auto make = [&route](Directives listed) { return std::make_shared<AddedHeaders>(listed, route.loader()); };
    if (const auto hook = headers_.of(route, make)) route.on_reply_head(hook);
  }

 private:
  InheritedList<AddedHeaders> headers_{"add_header"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<AddHeader>(); }

}  // namespace sluice::features::add_header
