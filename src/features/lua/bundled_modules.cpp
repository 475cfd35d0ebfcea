// The source of the modules in lib/, which a VM compiles when they are first required.
#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::pair<const char*, std::string_view> modules[] = {
    {
        "ngx.balancer",
#include "features/lua/lib/ngx/balancer.lua.inc"
    },
    {
        "ngx.errlog",
#include "features/lua/lib/ngx/errlog.lua.inc"
    },
    {
        "ngx.ocsp",
#include "features/lua/lib/ngx/ocsp.lua.inc"
    },
    {
        "ngx.ssl",
#include "features/lua/lib/ngx/ssl.lua.inc"
    },
    {
        "ngx.ssl.clienthello",
#include "features/lua/lib/ngx/ssl/clienthello.lua.inc"
    },
    {
        "ngx.upstream",
#include "features/lua/lib/ngx/upstream.lua.inc"
    },
    {
        "resty.lock",
#include "features/lua/lib/resty/lock.lua.inc"
    },
    {
        "resty.memcached",
#include "features/lua/lib/resty/memcached.lua.inc"
    },
    {
        "resty.mysql",
#include "features/lua/lib/resty/mysql.lua.inc"
    },
    {
        "resty.redis",
#include "features/lua/lib/resty/redis.lua.inc"
    },
    {
        "resty.upload",
#include "features/lua/lib/resty/upload.lua.inc"
    },
    {
        "resty.websocket.client",
#include "features/lua/lib/resty/websocket/client.lua.inc"
    },
    {
        "resty.websocket.protocol",
#include "features/lua/lib/resty/websocket/protocol.lua.inc"
    },
    {
        "resty.websocket.server",
#include "features/lua/lib/resty/websocket/server.lua.inc"
    },
    {
        "tablepool",
#include "features/lua/lib/tablepool.lua.inc"
    },
};

int source_of(lua_State* state) {
  const std::string_view wanted = text_at(state, 1);
  const auto* found = std::ranges::find_if(modules, [wanted](const auto& module) { return module.first == wanted; });
  return found == std::end(modules) ? 0 : push_all(state, found->second);
}

}  // namespace

void open_bundled_modules(lua_State* state) { register_functions(state, {{"bundled_source", source_of}}); }

}  // namespace sluice::features::lua
