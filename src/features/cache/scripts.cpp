#include "features/cache/scripts.hpp"

#include <fmt/core.h>

namespace sluice::features::cache {
namespace {

RedisScript with_budget(std::string_view flags, std::string_view script) {
  constexpr std::string_view budget =
#include "features/cache/budget.lua.inc"
      ;
  return RedisScript{
      fmt::format("#!lua{}\nreturn (function(...)\n{}end)((function()\n{}end)())", flags, script, budget)};
}

}  // namespace

const RedisScript& lock_script() {
  static const RedisScript script = with_budget(" flags=allow-oom",
#include "features/cache/lock.lua.inc"
  );
  return script;
}

const RedisScript& store_script() {
  static const RedisScript script = with_budget("",
#include "features/cache/store.lua.inc"
  );
  return script;
}

const RedisScript& drop_script() {
  static const RedisScript script = with_budget(" flags=allow-oom",
#include "features/cache/drop.lua.inc"
  );
  return script;
}

}  // namespace sluice::features::cache
