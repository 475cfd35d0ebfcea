-- The module "sluice": the gateway's own Redis client and rate limits.
local native = ...
local NONE = {}

local redis = { pipeline = native.redis_pipeline }

function redis.call(...)
  local words = { ... }
  for i = 1, select("#", ...) do
    if words[i] == nil then error("word " .. i .. " for Redis is nil, not a string or a number", 2) end
  end
  return native.redis_call(words)
end

function redis.script(source)
  local script = native.redis_script(source)
  return function(keys, arguments) return native.redis_call_script(script, keys or NONE, arguments or NONE) end
end

package.loaded.sluice = { redis = redis, limit = native.limit, settle = native.settle, version = native.sluice_version }
