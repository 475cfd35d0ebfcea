#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "sluice/base/text.hpp"
#include "sluice/http/date.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::add_header {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [name](std::string_view known) { return equals_ignoring_case(name, known); });
}

bool is_success(int status) {
  constexpr int successes[] = {200, 201, 204, 206, 301, 302, 303, 304, 307, 308};
  return std::ranges::count(successes, status) > 0;
}

struct Expiry {
  // Throws ConfigError.
  static std::optional<Expiry> of(const Argument& time) {
    if (time == "off" || time == "") return std::nullopt;
    if (time == "epoch") return Expiry{1, -1};
    if (time == "max") return Expiry{2'145'916'555, 315'360'000};
    const bool is_past = time.text().starts_with('-');
    const Argument span = time.slice(is_past || time.text().starts_with('+') ? 1 : 0);
    return Expiry{std::nullopt, std::chrono::floor<std::chrono::seconds>(span.duration()).count() * (is_past ? -1 : 1)};
  }

  std::optional<std::time_t> fixed_date;
  std::int64_t seconds;
};

class Expires final : public Hook {
 public:
  Expires(const Directive& directive, Loader& loader) : directive_(directive), time_(loader.compile(directive[0])) {
    if (directive.args.size() > 1) directive.fail(R"("expires modified" is not supported; give a time from now)");
    if (time_.constant()) constant_ = Expiry::of(directive[0]);
  }

  void run(Exchange& exchange) const override {
    if (!is_success(exchange.response.status)) return;
    const std::optional<Expiry> expiry = time_.constant() ? constant_ : from_variables(exchange);
    if (!expiry) return;
    Headers& headers = exchange.response.headers;
    headers.set("Expires",
                exchange.arena.keep(http_date(expiry->fixed_date.value_or(std::time(nullptr) + expiry->seconds))));
    headers.set("Cache-Control",
                expiry->seconds < 0 ? "no-cache" : exchange.arena.keep("max-age=" + std::to_string(expiry->seconds)));
  }

 private:
  std::optional<Expiry> from_variables(Exchange& exchange) const {
    try {
      return Expiry::of(Argument{directive_, directive_.position, std::string{time_.render(exchange)}});
    } catch (const ConfigError&) {
      exchange.log(Level::warn, R"(the variables of "expires" do not make a time)");
      return std::nullopt;
    }
  }

  const Directive& directive_;
  Template time_;
  std::optional<Expiry> constant_;
};

class AddedHeaders final : public Hook {
 public:
  AddedHeaders(Directives directives, Loader& loader) {
    for (const Directive* directive : directives) {
      const Argument& name = (*directive)[0];
      if (directive->args.size() > 2) (*directive)[2].one_of({"always"});
      if (is_one_of(name.field_name(), {"Content-Length", "Transfer-Encoding", "Connection"})) {
        loader.warn(*directive, "\"" + name.shown() + "\" is not added, since Sluice frames each reply itself");
        continue;
      }
      headers_.push_back({name.text(), loader.compile((*directive)[1]), directive->args.size() > 2,
                          is_one_of(name.text(), {"Content-Type", "ETag", "Last-Modified"})});
    }
  }

  void run(Exchange& exchange) const override {
    const bool succeeded = is_success(exchange.response.status);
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
  void declare(Registry& registry) override {
    registry.directive({"add_header", any_http_level, 2, 3, true});
    registry.directive({"expires", any_http_level, 1, 2});
  }

  void compile(RouteBuilder& route) override {
    const Directive* expires = route.inherited("expires");
    if (expires && (*expires)[0] != "off") route.on_reply_head(std::make_shared<Expires>(*expires, route.loader()));
    const auto make = [&route](Directives listed) { return std::make_shared<AddedHeaders>(listed, route.loader()); };
    if (const auto hook = headers_.of(route, make)) route.on_reply_head(hook);
  }

 private:
  InheritedList<AddedHeaders> headers_{"add_header"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<AddHeader>(); }

}  // namespace sluice::features::add_header
