-- Handlers for openresty.conf.
local cjson = require "cjson"
local redis = require "nginx.redis"

local peer = {}
local digests = {}

local LIMIT = [[
local used = redis.call("INCR", KEYS[1])
if used == 1 then redis.call("EXPIRE", KEYS[1], 70) end
return used]]

local function open()
  local client = redis:new()
  client:set_timeout(1000)
  assert(client:connect("127.0.0.1", peer.port, { pool_size = 256 }))
  return client
end

local function run(script, ...)
  local client = open()
  digests[script] = digests[script] or assert(client:script("load", script))
  local reply = assert(client:evalsha(digests[script], ...))
  client:set_keepalive(10000)
  return reply
end

local function answer(status, data)
  ngx.status = status
  ngx.say(cjson.encode { code = status, data = data })
  return ngx.exit(status)
end

function peer.limit(zone, most)
  local key = "rate:" .. zone .. ":" .. (ngx.var.arg_k or "") .. ":" .. math.floor(ngx.time() / 60)
  if run(LIMIT, 1, key) > most then return answer(429) end
end

return peer
