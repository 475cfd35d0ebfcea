#pragma once

#include <lua.hpp>

namespace sluice::features::lua {

// LuaJIT does not limit recursion that passes through C functions, such as string.gsub. So the pages near the end of a
// thread's stack are protected, and the fault that touching them causes makes the running script fail.
class StackGuard {
 public:
  // Call this on each thread before it runs Lua. It must not be the main thread, whose stack is not mapped in advance.
  static void protect_this_thread();

  // Covers one stretch of running a state.
  explicit StackGuard(lua_State* state);
  StackGuard(const StackGuard&) = delete;
  ~StackGuard();

 private:
  lua_State* outer_;
};

}  // namespace sluice::features::lua
