#include "features/lua/missing_modules.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

bool may_change_search(const Script& script) {
  constexpr std::array tables{"package.path", "package.cpath", "package.preload", "package.loaders"};
  return script.chunk && std::ranges::any_of(tables, [&script](const char* name) {
           return script.chunk->code.find(name) != std::string::npos;
         });
}

}  // namespace

void warn_of_missing_modules(const std::shared_ptr<const MainConfig>& config,
                             const std::vector<std::pair<const Directive*, const Script*>>& scripts, Loader& loader) {
  if (std::ranges::any_of(config->scripts, may_change_search)) return;
  std::optional<Vm> vm;
  for (const auto& [directive, script] : scripts) {
    if (!script->chunk || script->chunk->code.find("require") == std::string::npos) continue;
    if (!vm) vm.emplace(config, false);
    push(vm->state(), script->chunk->code);
    for (std::string_view lines = vm->call_helper("describe_missing_modules") ? text_at(vm->state(), -1) : "";
         !lines.empty();)
      loader.warn(*directive, take_until(lines, '\n'));
    lua_pop(vm->state(), 1);
  }
}

}  // namespace sluice::features::lua
