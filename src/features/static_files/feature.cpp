#include "sluice/pipeline/feature.hpp"

#include <map>

#include "features/static_files/handlers.hpp"

namespace sluice::features::static_files {
namespace {

using Indexes = std::vector<Template>;

class StaticFiles final : public Feature {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"etag", "if_modified_since", "disable_symlinks"}) registry.setting(name);
    registry.directive({"root", any_http_level_or_if});
    Listing::declare(registry);
    registry.directive({"alias", {"location"}});
    registry.directive({"index", any_http_level, 1, DirectiveRule::many, true});
    registry.directive({"try_files", {"server", "location"}, 2, DirectiveRule::many});
    registry.setting("log_not_found");
    registry.variable("document_root", {[this](Exchange& exchange) { return root_of(exchange).folder(exchange); }});
    registry.variable("realpath_root", {[this](Exchange& exchange) {
                        const std::string_view root = root_of(exchange).folder(exchange);
                        std::error_code error;
                        const std::filesystem::path resolved = std::filesystem::canonical(root, error);
                        return error ? root : exchange.arena.keep(resolved.native());
                      }});
    registry.variable("request_filename", {[this](Exchange& exchange) {
                        return exchange.arena.keep(
                            root_of(exchange).path_of(root_of(exchange).wanted_by(exchange), exchange).value_or(""));
                      }});
  }

  void compile(RouteBuilder& route) override {
    static const auto default_indexes = std::make_shared<const Indexes>(Indexes{Template{{{"index.html"}}}});
    for (const auto* name : {"root", "alias"}) {
      const Directive* given = route.block().find(name);
      const auto names = [given](std::string_view variable) {
        return (*given)[0].text().find(variable) != std::string::npos;
      };
      if (given && (names("document_root") || names("realpath_root") || names("request_filename")))
        given->fail("a root cannot be made from itself");
    }
    const auto root = roots_[&route.block()] = std::make_shared<const Root>(route);
    const auto indexes = indexes_.of(route, [&route](Directives listed) {
      auto made = std::make_shared<Indexes>();
      for (const Directive* directive : listed) {
        for (const Argument& name : directive->args) made->push_back(route.loader().compile(name));
      }
      return made;
    });
    route.flag("log_not_found", true);
    ReplySettings settings{route.flag("etag", true)};
    if (const Directive* rule = route.inherited("if_modified_since")) {
      settings.modified_since = static_cast<ModifiedSince>((*rule)[0].one_of({"off", "exact", "before"}));
    }
    for (Compression* feature : route.loader().providers<Compression>()) settings.codings = feature->codings_for(route);
    if (const Directive* tries = route.own("try_files"))
      route.before_content(std::make_shared<TryFiles>(*tries, root, route));
    route.set_default_content(
        std::make_shared<ServeFile>(root, indexes ? indexes : default_indexes, settings, Listing{route}), "file");
  }

 private:
  const Root& root_of(const Exchange& exchange) const { return *roots_.at(&exchange.block()); }

  std::map<const Directive*, std::shared_ptr<const Root>> roots_;
  InheritedList<Indexes> indexes_{"index"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<StaticFiles>(); }

}  // namespace sluice::features::static_files
