#include "sluice/pipeline/feature.hpp"

#include <algorithm>
#include <deque>

#include "features/map/table.hpp"

namespace sluice::features::map {
namespace {

constexpr int max_depth = 100;

struct Definition {
  Value compute(Exchange& exchange) const {
    thread_local int depth = 0;
    struct DepthGuard {
      DepthGuard() { ++depth; }
      ~DepthGuard() { --depth; }
    } const guard;
    if (depth > max_depth) throw std::runtime_error{"maps lead to each other more than 100 deep"};
    const Template* result = table->find(source.render(exchange), exchange);
    return result ? result->render(exchange) : "";
  }

  // A secret in the source can reach the result only through a variable, such as a regex capture.
  void record_sources(Loader& loader) const {
    loader.derive(*variable, source, source::late);
    for (const Directive* entry : block->all("entry")) {
      const std::optional<Regex> pattern = block->name == "map" ? loader.marked_regex((*entry)[0]) : std::nullopt;
      if (!pattern) continue;
      for (const Variable* group : pattern->variables())
        loader.derive(*group, source, source::credential | source::query);
    }
    for (const Template* result : table->results()) {
      loader.derive(*variable, *result, ~Sources{});
      const auto is_group = [](const Template::Part& part) {
        return part.is_capture || (part.variable && part.variable->write);
      };
      if (std::ranges::any_of(result->parts(), is_group)) loader.derive(*variable, source, ~Sources{});
    }
  }

  bool reads_body() const {
    std::vector<const Template*> texts = table->results();
    texts.push_back(&source);
    return std::ranges::any_of(texts, [](const Template* text) {
      return std::ranges::any_of(text->parts(),
                                 [](const Template::Part& part) { return part.variable && part.variable->needs_body; });
    });
  }

  const Directive* block;
  Variable* variable = nullptr;
  Template source;
  std::unique_ptr<Table> table;
};

// This feature is configured early, so that other features' templates know which map variables need the request body.
class Maps final : public Feature {
 public:
  void declare(Registry& registry) override {
    for (const auto* name : {"map", "split_clients"}) registry.directive({name, {"http"}, 2, 2, true, true, true});
    registry.directive({"geo", {"http"}, 1, 2, true, true, true});
  }

  void define(Loader& loader) override {
    for (const auto* name : {"map", "geo", "split_clients"}) {
      for (const Directive* block : loader.http().all(name)) {
        Definition& definition = definitions_.emplace_back(Definition{block});
        definition.variable = &loader.define_computed_variable(
            block->args.back(), [&definition](Exchange& exchange) { return definition.compute(exchange); });
        definition.variable->is_volatile = std::ranges::any_of(block->all("entry"), [](const Directive* entry) {
          return entry->args.size() == 1 && (*entry)[0] == "volatile";
        });
        if (block->name == "map") define_map_groups(*block, loader);
      }
    }
  }

  void configure(Loader& loader) override {
    for (Definition& definition : definitions_) {
      const Directive& block = *definition.block;
      definition.source =
          loader.compile(block.args.size() == 2 ? block[0] : Argument{block, block.position, "$remote_addr"});
      definition.table = block.name == "map"   ? read_map(block, loader)
                         : block.name == "geo" ? read_geo(block, loader)
                                               : read_split_clients(block, loader);
      definition.record_sources(loader);
    }
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Definition& definition : definitions_) {
        if (!definition.variable->needs_body && definition.reads_body())
          changed = definition.variable->needs_body = true;
      }
    }
  }

 private:
  std::deque<Definition> definitions_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<Maps>(); }

}  // namespace sluice::features::map
