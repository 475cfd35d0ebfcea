-- Records how deliveries went, and takes the orders that are due. ARGV[3] is how many to take, ARGV[4] the last
-- failure, and then each delivery has its id in the stream and its pause before another try, or 0 if it succeeded.
-- One that is still under way has its lease renewed in the same way.
-- An order is due once it has been idle for DUE in the group, so setting its idle time sets when that will be.
local ledger = ...
local call, STATE, ORDERS = redis.call, KEYS[1], KEYS[3]
local DUE, LEASE, MOST_PENDING, LATELY = 600000, 8000, 1000, 10000
local standing = ledger.commit()
if ledger.sale.notifies == 0 then return { standing } end
redis.pcall("XGROUP", "CREATE", ORDERS, "notify", "0", "MKSTREAM")

local function put_off(id, pause, ...)
  return call("XCLAIM", ORDERS, "notify", "gateways", 0, id, "IDLE", DUE - pause, ...)
end

local has_succeeded = false
for at = 5, #ARGV, 2 do
  local id, pause = ARGV[at], tonumber(ARGV[at + 1])
  has_succeeded = has_succeeded or pause == 0
  if pause == 0 then call("XACK", ORDERS, "notify", id) else put_off(id, pause, "JUSTID") end
end
local pending, wanted, taken = call("XPENDING", ORDERS, "notify")[1], tonumber(ARGV[3]), {}
if ARGV[4] ~= "" then call("HSET", STATE, "notify_error", ARGV[4]) end
if pending == 0 then call("HDEL", STATE, "notify_error") end

-- Retries get half of the room, so that they cannot keep new orders out.
for _, due in ipairs(call("XPENDING", ORDERS, "notify", "IDLE", DUE, "-", "+", math.ceil(wanted / 2))) do
  local order = put_off(due[1], LEASE)[1]
  if order then taken[#taken + 1] = { order, due[4] + 1 } end
end
-- A receiver that fails everything is not sent the whole backlog, but each visit tries one new order on it.
local room = wanted - #taken
if has_succeeded then call("HSET", STATE, "delivered_at", ledger.now) end
if ledger.now - (call("HGET", STATE, "delivered_at") or 0) > LATELY then
  room = math.min(room, math.max(MOST_PENDING - pending, #ARGV < 5 and 1 or 0))
end
local fresh = room > 0 and call("XREADGROUP", "GROUP", "notify", "gateways", "COUNT", room, "STREAMS", ORDERS, ">")
if fresh and call("HEXISTS", STATE, "handed_out") == 1 then call("HINCRBY", STATE, "handed_out", #fresh[1][2]) end
for _, order in ipairs(fresh and fresh[1][2] or {}) do
  put_off(order[1], LEASE, "JUSTID")
  taken[#taken + 1] = { order, 1 }
end
return { standing, pending, taken, call("HMGET", STATE, "notify_url", "notify_secret") }
