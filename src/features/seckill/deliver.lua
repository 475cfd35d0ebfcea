-- Records how deliveries went, and takes the orders that are due. ARGV[3] is how many to take, ARGV[4] the last
-- failure, and then each delivery has its id in the stream and its pause before another try, or 0 if it succeeded.
-- An order is due once it has been idle for DUE in the group, so setting its idle time sets when that will be.
local ledger = ...
local call, STATE, ORDERS = redis.call, KEYS[1], KEYS[3]
local DUE, LEASE, MOST_PENDING = 600000, 8000, 1000
local standing = ledger.commit()
if ledger.sale.notifies == 0 then return { standing } end
redis.pcall("XGROUP", "CREATE", ORDERS, "notify", "0", "MKSTREAM")

local function put_off(id, pause, ...)
  return call("XCLAIM", ORDERS, "notify", "gateways", 0, id, "IDLE", DUE - pause, ...)
end

for at = 5, #ARGV, 2 do
  local id, pause = ARGV[at], tonumber(ARGV[at + 1])
  if pause == 0 then call("XACK", ORDERS, "notify", id) else put_off(id, pause, "JUSTID") end
end
local pending, wanted, taken = call("XPENDING", ORDERS, "notify")[1], tonumber(ARGV[3]), {}
if ARGV[4] ~= "" then call("HSET", STATE, "notify_error", ARGV[4]) end
if pending == 0 then call("HDEL", STATE, "notify_error") end

for _, due in ipairs(call("XPENDING", ORDERS, "notify", "IDLE", DUE, "-", "+", wanted)) do
  local order = put_off(due[1], LEASE)[1]
  if order then taken[#taken + 1] = { order, due[4] + 1 } end
end
local room = math.min(wanted - #taken, MOST_PENDING - pending)
local fresh = room > 0 and call("XREADGROUP", "GROUP", "notify", "gateways", "COUNT", room, "STREAMS", ORDERS, ">")
for _, order in ipairs(fresh and fresh[1][2] or {}) do
  put_off(order[1], LEASE, "JUSTID")
  taken[#taken + 1] = { order, 1 }
end
return { standing, pending, taken, call("HMGET", STATE, "notify_url", "notify_secret") }
