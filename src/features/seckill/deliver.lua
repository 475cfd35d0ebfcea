-- Records the results of webhook deliveries, and leases the orders that are due. ARGV[3] is how many orders to lease,
-- and ARGV[4] is the last failure. Two arguments follow for each delivery: its stream id, and the delay before the next
-- try, which is 0 after a success. A delivery that is still in flight renews its lease by giving a delay. An order is
-- due once it has been idle for DUE in the consumer group, so setting its idle time schedules it.
local ledger = ...
local call, STATE, ORDERS = redis.call, KEYS[1], KEYS[3]
local DUE, LEASE, MAX_PENDING, RECENT_SUCCESS = 600000, 8000, 1000, 10000
local sale_state = ledger.commit()
if ledger.sale.notifies == 0 then return { sale_state } end
redis.pcall("XGROUP", "CREATE", ORDERS, "notify", "0", "MKSTREAM")

local function postpone(id, delay, ...)
  return call("XCLAIM", ORDERS, "notify", "gateways", 0, id, "IDLE", DUE - delay, ...)
end

local has_succeeded = false
for at = 5, #ARGV, 2 do
  local id, delay = ARGV[at], tonumber(ARGV[at + 1])
  has_succeeded = has_succeeded or delay == 0
  if delay == 0 then call("XACK", ORDERS, "notify", id) else postpone(id, delay, "JUSTID") end
end
local pending, wanted, taken = call("XPENDING", ORDERS, "notify")[1], tonumber(ARGV[3]), {}
if ARGV[4] ~= "" then call("HSET", STATE, "notify_error", ARGV[4]) end
if pending == 0 then call("HDEL", STATE, "notify_error") end

-- Retries get at most half of the slots, so that they cannot starve new orders.
for _, due in ipairs(call("XPENDING", ORDERS, "notify", "IDLE", DUE, "-", "+", math.ceil(wanted / 2))) do
  local order = postpone(due[1], LEASE)[1]
  if order then taken[#taken + 1] = { order, due[4] + 1 } end
end
-- A receiver that keeps failing is not sent the whole backlog, but each poll still tries one new order.
local slots = wanted - #taken
if has_succeeded then call("HSET", STATE, "delivered_at", ledger.now) end
if ledger.now - (call("HGET", STATE, "delivered_at") or 0) > RECENT_SUCCESS then
  slots = math.min(slots, math.max(MAX_PENDING - pending, #ARGV < 5 and 1 or 0))
end
local fresh = slots > 0 and call("XREADGROUP", "GROUP", "notify", "gateways", "COUNT", slots, "STREAMS", ORDERS, ">")
if fresh and call("HEXISTS", STATE, "handed_out") == 1 then call("HINCRBY", STATE, "handed_out", #fresh[1][2]) end
for _, order in ipairs(fresh and fresh[1][2] or {}) do
  postpone(order[1], LEASE, "JUSTID")
  taken[#taken + 1] = { order, 1 }
end
return { sale_state, pending, taken, call("HMGET", STATE, "notify_url", "notify_secret") }
