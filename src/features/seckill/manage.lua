-- ARGV[3] is "read", "delete", "delete all", or "put" and then a new epoch, a new secret, and fields with their values.
-- Returns the sale, a refusal or "", and what is known of its orders.
local ledger = ...
local call, sale, action = redis.call, ledger.sale, ARGV[3]
local STATE, HOLDS, ORDERS, WINNERS = unpack(KEYS)

local function undelivered()
  local group = call("EXISTS", ORDERS) == 1 and call("XINFO", "GROUPS", ORDERS)[1] or {}
  local count = 0
  for at = 1, #group, 2 do
    if group[at] == "pending" or group[at] == "lag" then count = count + (group[at + 1] or 0) end
  end
  return count
end

local function put()
  local given = {}
  for at = 6, #ARGV, 2 do given[ARGV[at]] = ARGV[at + 1] end
  local function wanted(name) return tonumber(given[name]) or sale[name] end
  if not ledger.exists and not given.total then return "total_required" end
  if wanted("total") < sale.held + sale.confirmed then return "total_too_low" end
  if wanted("ends_at") > 0 and wanted("ends_at") <= wanted("starts_at") then return "bad_window" end

  if not ledger.exists then
    call("UNLINK", HOLDS, WINNERS)
    redis.pcall("XGROUP", "CREATE", ORDERS, "notify", "0", "MKSTREAM")
    ledger.exists, sale.per_user, sale.hold_seconds = true, 1, 300
    ledger.set("epoch", ARGV[4])
    ledger.set("notify_secret", ARGV[5])
  end
  for name, value in pairs(given) do
    if sale[name] then sale[name] = tonumber(value) else ledger.set(name, value) end
  end
end

local refusal = action == "put" and put() or not ledger.exists and "sale_not_found"
local standing, waiting = ledger.commit(action ~= "read"), undelivered()
if action == "delete" and sale.notifies == 1 and waiting > 0 then refusal = "orders_undelivered" end
local about = call("HMGET", STATE, "notify_url", "notify_secret", "notify_error")
local order_count = call("XLEN", ORDERS)
if action == "delete all" or (action == "delete" and not refusal) then call("UNLINK", unpack(KEYS)) end
return { standing, refusal or "", order_count, waiting, about }
