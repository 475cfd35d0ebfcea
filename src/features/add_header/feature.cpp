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

class Expires final : public HeaderFilter {
 public:
  Expires(const Directive& directive, Loader& loader) : directive_(directive), time_(loader.compile(directive[0])) {
    if (directive.args.size() > 1) directive.fail(R"("expires modified" is not supported; give a time from now)");
    if (time_.constant()) constant_ = Expiry::of(directive[0]);
  }

  void filter_head(Exchange& exchange) const override {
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

// A block's `add_header` or `add_trailer` directives.
class AddedFields {
 public:
  AddedFields(Directives directives, Loader& loader) {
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

  bool applies_to(int status) const { return is_success(status) || std::ranges::any_of(headers_, &Header::always); }

  void add_to(Headers& fields, Exchange& exchange) const {
    const bool succeeded = is_success(exchange.response.status);
    for (const Header& header : headers_) {
      if (!succeeded && !header.always) continue;
      const std::string_view value = header.value.render(exchange);
      if (header.replaces) fields.remove(header.name);
      if (!value.empty()) fields.add(header.name, value);
    }
  }

 private:
  struct Header {
    std::string name;
    Template value;
    bool always;
    bool replaces;  // The header replaces any other of its name, because a reply may have only one.
  };
  std::vector<Header> headers_;
};

// Adds the trailers as the last piece passes, so that their variables have their final values.
class TrailerWriter final : public BodyFilter {
 public:
  TrailerWriter(Exchange& exchange, const AddedFields& fields) : exchange_(exchange), fields_(fields) {}

  Task<bool> write(Piece piece) override {
    if (piece.last) fields_.add_to(exchange_.response.trailers, exchange_);
    return next().write(piece);
  }

 private:
  Exchange& exchange_;
  const AddedFields& fields_;
};

class AddedHeaders final : public HeaderFilter {
 public:
  AddedHeaders(Directives directives, Loader& loader) : fields_(directives, loader) {}

 private:
  void filter_head(Exchange& exchange) const override { fields_.add_to(exchange.response.headers, exchange); }

  AddedFields fields_;
};

class AddedTrailers final : public ReplyFilter {
 public:
  AddedTrailers(Directives directives, Loader& loader) : fields_(directives, loader) {}

  BodyFilter* open(Exchange& exchange) const override {
    if (exchange.parent || !fields_.applies_to(exchange.response.status)) return nullptr;
    exchange.response.expects_trailers = true;
    return &exchange.make<TrailerWriter>(exchange, fields_);
  }

 private:
  AddedFields fields_;
};

class AddHeader final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"add_header", any_http_level, 2, 3, true});
    registry.directive({"add_trailer", any_http_level, 2, 3, true});
    registry.directive({"expires", any_http_level, 1, 2});
  }

  void compile(RouteBuilder& route) override {
    const Directive* expires = route.inherited("expires");
    if (expires && (*expires)[0] != "off")
      route.add_filter(FilterStage::headers, std::make_shared<Expires>(*expires, route.loader()));
    const auto make = [&route](Directives listed) { return std::make_shared<AddedHeaders>(listed, route.loader()); };
    if (const auto filter = headers_.of(route, make)) route.add_filter(FilterStage::headers, filter);
    const auto trailers = trailers_.of(
        route, [&route](Directives listed) { return std::make_shared<AddedTrailers>(listed, route.loader()); });
    if (trailers) route.add_filter(FilterStage::headers, trailers);
  }

 private:
  InheritedList<AddedHeaders> headers_{"add_header"};
  InheritedList<AddedTrailers> trailers_{"add_trailer"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<AddHeader>(); }

}  // namespace sluice::features::add_header
