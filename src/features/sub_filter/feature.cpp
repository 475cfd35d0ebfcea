#include "sluice/pipeline/feature.hpp"

#include <algorithm>

#include "features/sub_filter/replacer.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::sub_filter {
namespace {

constexpr std::size_t most_rules = 255;
constexpr std::size_t longest_sought = 4096;
constexpr std::size_t largest_piece = 256 * 1024;

struct Rule {
  Template sought;
  Template replacement;
};

class ReplacedBody final : public BodyFilter {
 public:
  explicit ReplacedBody(Replacer replacer) : replacer_(std::move(replacer)) {}

  Task<bool> write(Piece piece) override {
    replacer_.feed(piece.data, piece.last);
    bool is_delivered = true;
    for (bool has_more = true; has_more && is_delivered;) {
      output_.clear();
      has_more = replacer_.take(output_, largest_piece);
      is_delivered = co_await next().write({output_, piece.flush && !has_more, piece.last && !has_more});
    }
    co_return is_delivered;
  }

 private:
  Replacer replacer_;
  std::string output_;
};

class Substitutions final : public ReplyFilter {
 public:
  Substitutions(std::shared_ptr<const std::vector<Rule>> rules, RouteBuilder& route)
      : rules_(std::move(rules)),
        once_(route.flag("sub_filter_once", true)),
        keeps_validators_(route.flag("sub_filter_last_modified", false)) {
    for (const Argument& type : route.block().inherited_words("sub_filter_types")) types_.push_back(type.text());
  }

  bool changes_body(Exchange& exchange) const override {
    const Response& response = exchange.response;
    if (!status_allows_body(response.status) || response.status == 206 || response.content_length == 0U ||
        response.headers.find("Content-Encoding"))
      return false;
    return std::ranges::any_of(types_, [type = media_type(response.headers)](const std::string& listed) {
      return listed == "*" || equals_ignoring_case(listed, type);
    });
  }

  BodyFilter* open(Exchange& exchange) const override {
    if (exchange.is_background || !changes_body(exchange)) return nullptr;
    std::vector<Substitution> substitutions;
    for (const Rule& rule : *rules_) {
      const std::string_view sought = rule.sought.render(exchange);
      if (sought.size() <= longest_sought) substitutions.push_back({sought, rule.replacement.render(exchange)});
    }
    Headers& headers = exchange.response.headers;
    exchange.response.content_length.reset();
    const std::string_view etag = headers.find("ETag").value_or("");
    for (const char* name : {"ETag", "Accept-Ranges", "Content-MD5", "Content-Digest", "Repr-Digest"})
      headers.remove(name);
    if (!keeps_validators_) headers.remove("Last-Modified");
    if (keeps_validators_ && !etag.empty())
      headers.add("ETag", etag.starts_with("W/") ? etag : exchange.arena.join({"W/", etag}));
    return &exchange.make<ReplacedBody>(Replacer{std::move(substitutions), once_});
  }

 private:
  std::shared_ptr<const std::vector<Rule>> rules_;
  bool once_;
  bool keeps_validators_;
  std::vector<std::string> types_{"text/html"};
};

class SubFilter final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.directive({"sub_filter", any_http_level, 2, 2, true});
    registry.directive({"sub_filter_types", any_http_level, 1, DirectiveRule::many, true});
    for (const auto* name : {"sub_filter_once", "sub_filter_last_modified"}) registry.setting(name);
  }

  void compile(RouteBuilder& route) override {
    const auto rules = rules_.of(route, [&loader = route.loader()](Directives listed) {
      auto made = std::make_shared<std::vector<Rule>>();
      for (const Directive* rule : listed) {
        if (made->size() == most_rules) rule->fail(R"(a block may have at most 255 "sub_filter" directives)");
        if ((*rule)[0] == "" || (*rule)[0].text().size() > longest_sought)
          (*rule)[0].fail_expecting("a text of 1 to 4,096 bytes");
        made->push_back({loader.compile((*rule)[0]), loader.compile((*rule)[1])});
      }
      return made;
    });
    if (rules) route.add_filter(FilterStage::transform, std::make_shared<Substitutions>(rules, route));
  }

 private:
  InheritedList<std::vector<Rule>> rules_{"sub_filter"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<SubFilter>(); }

}  // namespace sluice::features::sub_filter
