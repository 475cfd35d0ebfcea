-- Records the results of webhook deliveries, and leases the orders that are due. ARGV[3] is how many orders to lease,
-- ARGV[4] is the last failure, and ARGV[5] is its URL. Three arguments follow for each delivery: its stream id, the
-- delay before the next try, which is 0 after a success, and its URL. A delivery that is still in flight renews its
-- lease by giving a delay. An order is due once it has been idle for DUE in the consumer group, so setting its idle
-- time schedules it.
local ledger = ...
local call, STATE, ORDERS = redis.call, KEYS[1], KEYS[3]
local DUE, LEASE, MAX_PENDING, RECENT_SUCCESS = 600000, 8000, 1000, 10000
local sale_state = ledger.commit()
if ledger.sale.notifies == 0 then return { sale_state } end
redis.pcall("XGROUP", "CREATE", ORDERS, "notify", "0", "MKSTREAM")

local function postpone(id, delay, ...)
  return call("XCLAIM", ORDERS, "notify", "gateways", 0, id, "IDLE", DUE - delay, ...)
end

local webhook = call("HMGET", STATE, "notify_url", "notify_secret", "delivered")
local has_succeeded = false
for at = 6, #ARGV, 3 do
  local id, delay, is_current = ARGV[at], tonumber(ARGV[at + 1]), ARGV[at + 2] == webhook[1]
  has_succeeded = has_succeeded or delay == 0
  if delay > 0 then
    postpone(id, is_current and delay or 0, "JUSTID")
  elseif call("XACK", ORDERS, "notify", id) == 1 and is_current and webhook[3] then
    call("HINCRBY", STATE, "delivered", 1)
  end
end
local pending, wanted, taken = call("XPENDING", ORDERS, "notify")[1], tonumber(ARGV[3]), {}
if ARGV[5] == webhook[1] then call("HSET", STATE, "notify_error", ARGV[4]) end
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
  slots = math.min(slots, math.max(MAX_PENDING - pending, #ARGV < 6 and 1 or 0))
end
local fresh = slots > 0 and call("XREADGROUP", "GROUP", "notify", "gateways", "COUNT", slots, "STREAMS", ORDERS, ">")
if fresh and call("HEXISTS", STATE, "handed_out") == 1 then call("HINCRBY", STATE, "handed_out", #fresh[1][2]) end
for _, order in ipairs(fresh and fresh[1][2] or {}) do
  postpone(order[1], LEASE, "JUSTID")
  taken[#taken + 1] = { order, 1 }
end
return { sale_state, pending, taken, webhook }
