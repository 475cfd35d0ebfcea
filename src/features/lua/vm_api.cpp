#include <unistd.h>

#include "features/lua/native.hpp"

namespace sluice::features::lua {
namespace {

struct Part {
  const char* name;
  std::string_view code;
};

// Each is called with the native functions and the table `ngx`.
constexpr Part parts[] = {
    {
        "=[ngx]",
#include "features/lua/api/ngx.lua.inc"
    },
    {
        "=[ngx codecs]",
#include "features/lua/api/codecs.lua.inc"
    },
    {
        "=[ngx.req]",
#include "features/lua/api/request.lua.inc"
    },
    {
        "=[ngx.resp]",
#include "features/lua/api/reply.lua.inc"
    },
    {
        "=[ngx.re]",
#include "features/lua/api/regex.lua.inc"
    },
    {
        "=[ngx.shared]",
#include "features/lua/api/shared.lua.inc"
    },
    {
        "=[ngx.thread]",
#include "features/lua/api/threads.lua.inc"
    },
    {
        "=[ngx.location]",
#include "features/lua/api/location.lua.inc"
    },
    {
        "=[ngx.socket]",
#include "features/lua/api/socket.lua.inc"
    },
    {
        "=[sluice]",
#include "features/lua/api/sluice.lua.inc"
    },
    {
        "=[loading]",
#include "features/lua/api/loading.lua.inc"
    },
};

void push_settings(lua_State* state, const Program& program) {
  lua_newtable(state);
  const auto set = [state](const char* name, const auto& value) {
    push(state, value);
    lua_setfield(state, -2, name);
  };
  set("prefix", (program.prefix / "").string());
  set("package_path", program.package_path);
  set("package_cpath", program.package_cpath);
  set("pid", ::getpid());
  set("workers", program.workers);
  set("most_cached_patterns", program.most_cached_patterns);
}

}  // namespace

void Vm::load_api() {
  lua_State* main = state();
  lua_newtable(main);
  for (const auto open : {open_runs, open_logs, open_timers, open_request, open_replies, open_captures, open_codecs,
                          open_regexes, open_dicts, open_sockets, open_gateway}) {
    open(main);
  }
  push_settings(main, *program_);
  lua_setfield(main, 1, "settings");
  lua_newtable(main);
  for (const Part& part : parts) {
    const bool is_loaded = luaL_loadbuffer(main, part.code.data(), part.code.size(), part.name) == 0;
    if (is_loaded) {
      lua_pushvalue(main, 1);
      lua_pushvalue(main, 2);
    }
    if (!is_loaded || lua_pcall(main, 2, 0, 0) != 0) throw std::runtime_error{lua_tostring(main, -1)};
  }
  lua_getfield(main, 1, "guard_loops");
  lua_setfield(main, LUA_REGISTRYINDEX, loop_guard);
  lua_settop(main, 0);
}

}  // namespace sluice::features::lua
