#include <unistd.h>

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

struct ApiChunk {
  const char* name;
  std::string_view code;
};

// Each chunk is called with the table of native functions and the table `ngx`.
constexpr ApiChunk api_chunks[] = {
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
#include "features/lua/api/response.lua.inc"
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
        "=[ngx.req body]",
#include "features/lua/api/request_body.lua.inc"
    },
    {
        "=[cjson]",
#include "features/lua/api/cjson.lua.inc"
    },
    {
        "=[init]",
#include "features/lua/api/init_replay.lua.inc"
    },
    {
        "=[bytecode]",
#include "features/lua/api/bytecode.lua.inc"
    },
    {
        "=[loading]",
#include "features/lua/api/loading.lua.inc"
    },
};

void push_settings(lua_State* state, const MainConfig& config) {
  lua_newtable(state);

  set_field(state, "prefix", (config.prefix / "").string());
  set_field(state, "package_path", config.package_path);
  set_field(state, "package_cpath", config.package_cpath);
  set_field(state, "pid", ::getpid());
  set_field(state, "workers", config.workers);
  set_field(state, "regex_cache_max_entries", config.regex_cache_max_entries);
}

}  // namespace

void Vm::load_api() {
  lua_State* main = state();
  lua_newtable(main);
  for (const auto open : {open_core,         open_threads,      open_time,
                          open_variables,    open_response,     open_logs,
                          open_timers,       open_request,      open_output,
                          open_location,     open_codecs,       open_regexes,
                          open_shared_dicts, open_sockets,      open_udp_sockets,
                          open_request_body, open_sql_sessions, open_tls,
                          open_upstreams,    open_json,         open_bundled_modules,
                          open_sluice_module}) {
    open(main);
  }
  push_settings(main, *config_);
  lua_setfield(main, 1, "settings");
  lua_newtable(main);
  for (const ApiChunk& chunk : api_chunks) {
    const bool is_loaded = luaL_loadbuffer(main, chunk.code.data(), chunk.code.size(), chunk.name) == 0;
    if (is_loaded) {
      lua_pushvalue(main, 1);
      lua_pushvalue(main, 2);
    }
    if (!is_loaded || lua_pcall(main, 2, 0, 0) != 0) throw std::runtime_error{lua_tostring(main, -1)};
  }
  lua_settop(main, 1);
  lua_setfield(main, LUA_REGISTRYINDEX, native_table);
}

bool Vm::call_helper(const char* name) {
  lua_getfield(state(), LUA_REGISTRYINDEX, native_table);
  lua_getfield(state(), -1, name);
  lua_replace(state(), -2);
  lua_insert(state(), -2);
  return lua_pcall(state(), 1, 1, 0) == 0;
}

}  // namespace sluice::features::lua
