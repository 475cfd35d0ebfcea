#pragma once

#include "sluice/redis/redis.hpp"

namespace sluice::features::cache {

// What lookup_and_lock.lua is asked to do.
enum class LockCommand {
  lookup,        // Return the entry unless it is large, and take the lock if a fill is due.
  lookup_large,  // Do the same as `lookup`, but return an entry of any size.
  replace,       // Take the lock without reading the entry.
  renew,         // Extend the lock's lease.
  release,       // Release the lock, and keep the entry.
  discard,       // Release the lock, and delete the entry.
  back_off,      // Release the lock, and delay the next refresh.
};

// The word by which the script knows the command.
std::string_view script_argument(LockCommand command);

// Each script is the Lua file of the same name, combined with eviction.lua.
const RedisScript& lookup_and_lock_script();
const RedisScript& store_entry_script();
const RedisScript& purge_script();

}  // namespace sluice::features::cache
