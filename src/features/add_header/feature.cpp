#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "features/add_header/expires.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::add_header {
namespace {

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [name](std::string_view known) { return equals_ignoring_case(name, known); });
}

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
      if (exchange.response.cached_body && equals_ignoring_case(header.name, "Cache-Control") &&
          value.find("max-age") != std::string_view::npos)
        restart_age(exchange.response);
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
    for (const auto* name : {"add_header", "add_trailer"}) registry.directive({name, any_http_level_or_if, 2, 3, true});
    for (const auto* name : {"add_header_inherit", "add_trailer_inherit"})
      registry.directive({name, any_http_level_or_if});
    registry.directive({"expires", any_http_level_or_if, 1, 2});
  }

  void compile(RouteBuilder& route) override {
    const Directive* expires = route.inherited("expires");
    if (expires && (*expires)[0] != "off")
      route.add_filter(FilterStage::headers, make_expires_filter(*expires, route.loader()));
    add_filters(route, route.block(), "add_header", headers_);
    add_filters(route, route.block(), "add_trailer", trailers_);
  }

 private:
  template <class Filter>
  using ByBlock = std::map<const Directive*, std::shared_ptr<const Filter>>;

  // A block's own directives replace those around it, unless its rule of inheritance says otherwise.
  template <class Filter>
  static void add_filters(RouteBuilder& route, const Directive& block, const std::string& name, ByBlock<Filter>& made) {
    enum Rule { on, off, merge };
    const Argument* given = block.inherited_value(name + "_inherit");
    const Rule rule = given ? static_cast<Rule>(given->one_of({"on", "off", "merge"})) : on;
    const Directives own = block.all(name);
    if (!own.empty()) {
      std::shared_ptr<const Filter>& filter = made[&block];
      if (!filter) filter = std::make_shared<Filter>(own, route.loader());
      route.add_filter(FilterStage::headers, filter);
      route.uses_all(block, name);
    }
    if (block.parent && (rule == merge || (rule == on && own.empty()))) add_filters(route, *block.parent, name, made);
  }

  ByBlock<AddedHeaders> headers_;
  ByBlock<AddedTrailers> trailers_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<AddHeader>(); }

}  // namespace sluice::features::add_header
