#include "features/cache/redis_scripts.hpp"

#include <fmt/core.h>

namespace sluice::features::cache {
namespace {

RedisScript with_eviction(std::string_view flags, std::string_view script) {
  constexpr std::string_view eviction =
#include "features/cache/eviction.lua.inc"
      ;
  return RedisScript{
      fmt::format("#!lua{}\nreturn (function(...)\n{}end)((function()\n{}end)())", flags, script, eviction)};
}

}  // namespace

std::string_view script_argument(LockCommand command) {
  switch (command) {
    case LockCommand::lookup: return "look";
    case LockCommand::lookup_large: return "fetch";
    case LockCommand::replace: return "replace";
    case LockCommand::renew: return "renew";
    case LockCommand::release: return "release";
    case LockCommand::discard: return "discard";
    case LockCommand::back_off: return "back_off";
  }
  return {};
}

const RedisScript& lookup_and_lock_script() {
  static const RedisScript script = with_eviction(" flags=allow-oom",
#include "features/cache/lookup_and_lock.lua.inc"
  );
  return script;
}

const RedisScript& store_entry_script() {
  static const RedisScript script = with_eviction("",
#include "features/cache/store_entry.lua.inc"
  );
  return script;
}

const RedisScript& purge_script() {
  static const RedisScript script = with_eviction(" flags=allow-oom",
#include "features/cache/purge.lua.inc"
  );
  return script;
}

}  // namespace sluice::features::cache
