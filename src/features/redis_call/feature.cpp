#include "sluice/pipeline/feature.hpp"

#include "features/redis_call/handlers.hpp"

namespace sluice::features::redis_call {
namespace {

constexpr std::size_t most_words = 1024;

using Scripts = std::vector<std::shared_ptr<const Script>>;

class RedisCalls final : public Feature {
 public:
  void declare(Registry& registry) override {
    registry.content_directive("redis_command", 1, most_words);
    registry.content_directive("redis_script", 1, most_words);
    registry.directive({"redis_guard", any_http_level, 1, most_words, true});
  }

  void compile(RouteBuilder& route) override {
    Loader& loader = route.loader();
    if (const Directive* command = route.own("redis_command"))
      route.set_content(make_command(*command, route), *command);
    if (const Directive* script = route.own("redis_script")) {
      route.set_content(make_script_call(std::make_shared<Script>(*script, loader), route), *script);
    }
    const auto guards = guards_.of(route, [&loader](Directives listed) {
      auto scripts = std::make_shared<Scripts>();
      for (const Directive* guard : listed) {
        if ((*guard)[0] == "off" && listed.size() > 1) guard->fail(R"("redis_guard off" cannot stand beside a guard)");
        if ((*guard)[0] != "off") scripts->push_back(std::make_shared<Script>(*guard, loader));
      }
      return scripts;
    });
    if (!guards) return;
    for (const auto& guard : *guards) {
      route.guard(make_script_call(guard, route), guard->source, stage_for(loader.sources_in(guard->source)));
    }
  }

 private:
  InheritedList<Scripts> guards_{"redis_guard"};
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<RedisCalls>(); }

}  // namespace sluice::features::redis_call
