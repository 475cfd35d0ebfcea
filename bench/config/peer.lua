-- Handlers for openresty.conf.
local cjson = require "cjson"
local redis = require "nginx.redis"

local peer = {}
local digests = {}

local LIMIT = [[
local used = redis.call("INCR", KEYS[1])
if used == 1 then redis.call("EXPIRE", KEYS[1], 70) end
return used]]

-- A token bucket, a count for the month, and the usage by day.
local PLAN = [[
local rate, quota, day = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3]
local clock = redis.call("TIME")
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local bucket = redis.call("HMGET", KEYS[1], "tokens", "at")
local tokens = math.min(rate, (bucket[1] or rate) + (now - (bucket[2] or now)) * rate / 1000)
if tokens < 1 or tonumber(redis.call("GET", KEYS[2]) or 0) >= quota then return 0 end
redis.call("HSET", KEYS[1], "tokens", tokens - 1, "at", now)
redis.call("PEXPIRE", KEYS[1], 2000)
if redis.call("INCR", KEYS[2]) == 1 then redis.call("EXPIRE", KEYS[2], 32 * 86400) end
if redis.call("HINCRBY", KEYS[3], day, 1) == 1 then redis.call("EXPIRE", KEYS[3], 400 * 86400) end
return 1]]

local PLANS = { pro = { 1e6, 1e9 }, free = { 5, 1e4 } }

local CLAIM = [[
local stock, buyers, user = KEYS[1], KEYS[2], ARGV[1]
if redis.call("HEXISTS", buyers, user) == 1 then return -409 end
if tonumber(redis.call("GET", stock) or 0) < 1 then return -410 end
redis.call("HSET", buyers, user, ARGV[2])
return redis.call("DECR", stock)]]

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

-- A key's owner is remembered for a second, so that a revoked key stops working as soon as it does in Sluice.
function peer.plan()
  local key = ngx.var.http_x_api_key or ""
  local owner = ngx.shared.consumers:get(key)
  if not owner then
    local client = open()
    owner = assert(client:get("consumer:" .. ngx.encode_base64(ngx.sha1_bin(key))))
    client:set_keepalive(10000)
    if owner == ngx.null then return answer(401) end
    ngx.shared.consumers:set(key, owner, 1)
  end
  local name, plan = owner:match("^(%S+) (%S+)$")
  local today = ngx.utctime()
  local month = name .. ":" .. today:sub(1, 7)
  local passes = run(PLAN, 3, "bucket:" .. name, "rate:monthly:" .. month, "usage:" .. month,
    PLANS[plan][1], PLANS[plan][2], today:sub(9, 10))
  if passes == 0 then return answer(429) end
end

function peer.create()
  ngx.req.read_body()
  local args = ngx.req.get_post_args()
  local client = open()
  local code = args.custom_code or string.format("%06x", assert(client:incr("link:id")))
  assert(client:set("link:" .. code, cjson.encode { url = args.url, created_at = ngx.time() }, "NX"))
  client:set_keepalive(10000)
  return answer(200, { short_code = code, short_url = "http://localhost/" .. code, long_url = args.url })
end

function peer.redirect(code)
  local client = open()
  local url = ngx.shared.links:get(code)
  if not url then
    url = cjson.decode(assert(client:get("link:" .. code))).url
    ngx.shared.links:set(code, url, 300)
  end
  local visit = { code = code, ip = ngx.var.remote_addr, ua = ngx.var.http_user_agent, time = ngx.time() }
  client:init_pipeline()
  client:hincrby("stats:" .. code, "clicks", 1)
  client:lpush("visits:" .. code, cjson.encode(visit))
  client:ltrim("visits:" .. code, 0, 999)
  assert(client:commit_pipeline())
  client:set_keepalive(10000)
  return ngx.redirect(url, 302)
end

function peer.claim()
  local var = ngx.var
  local sale, token = var.arg_sale, var.request_id
  local remaining = run(CLAIM, 2, "stock:" .. sale, "buyers:" .. sale, var.arg_user, token)
  if remaining < 0 then return answer(-remaining) end
  return answer(200, { token = token, remaining = remaining })
end

function peer.cached()
  local client = open()
  local item = assert(client:get("cache:item"))
  client:set_keepalive(10000)
  ngx.print(item)
end

return peer
