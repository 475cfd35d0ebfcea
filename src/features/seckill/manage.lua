-- Reads, writes or deletes a sale for the admin API. ARGV[3] is "read", "delete", "delete all" or "put". After "put"
-- come a new epoch, a new secret, and pairs of field and value. The reply has the sale's state, a refusal or "", the
-- numbers of orders and of undelivered orders, the webhook's fields, and the version of the settings. The field
-- "if_match" is not stored: it is the version that the sale must have, "*" for any, or "-" for a sale that is new.
local ledger = ...
local call, sale, action = redis.call, ledger.sale, ARGV[3]
local STATE, HOLDS, ORDERS, WINNERS = unpack(KEYS)
local MOST_ITEMS = 200

local function count_up_to(last)
  local count, from = 0, "-"
  repeat
    local page = call("XRANGE", ORDERS, from, last, "COUNT", 1000)
    count, from = count + #page, #page > 0 and "(" .. page[#page][1]
  until #page < 1000
  return count
end

-- Redis before 7.4 loses a group's lag when it loads a rewritten file, so "handed_out" counts what the group has read.
local function undelivered()
  if sale.notifies == 0 or call("EXISTS", ORDERS) == 0 then return 0 end
  local group = { pending = 0, ["last-delivered-id"] = "0-0" }
  for _, fields in ipairs(call("XINFO", "GROUPS", ORDERS)) do
    for at = 1, fields[2] == "notify" and #fields or 0, 2 do group[fields[at]] = fields[at + 1] end
  end
  local last = group["last-delivered-id"]
  if #call("XRANGE", ORDERS, "(" .. last, "+", "COUNT", 1) == 0 then return group.pending end
  if call("HEXISTS", STATE, "handed_out") == 0 then call("HSET", STATE, "handed_out", count_up_to(last)) end
  return group.pending + math.max(1, call("XLEN", ORDERS) - call("HGET", STATE, "handed_out"))
end

-- Returns a refusal; or nil, the items as the changes would leave them, and their total. A null removes an item.
local function changed_items(changes)
  if not ledger.items and sale.held + sale.confirmed > 0 then return "stock_in_use" end
  local items, total, count = cjson.decode(cjson.encode(ledger.items or {})), 0, 0
  for name, change in pairs(changes) do
    local item, is_removed = items[name] or { held = 0, confirmed = 0, per_user = 0 }, change == cjson.null
    item.total = is_removed and 0 or change.total or item.total
    item.per_user = not is_removed and change.per_user or item.per_user
    if not item.total then return "total_required" end
    if item.total < item.held + item.confirmed then return "total_too_low" end
    items[name] = not is_removed and item or nil
  end
  for _, item in pairs(items) do total, count = total + item.total, count + 1 end
  if count == 0 or count > MOST_ITEMS then return "bad_items" end
  return nil, items, total
end

-- Unless the sale has a cap of its own, a buyer may have each item up to that item's cap.
local function derive_cap()
  sale.per_user = 0
  for _, item in pairs(ledger.items) do sale.per_user = sale.per_user + math.max(1, item.per_user) end
end

local function version()
  local stored = call("HMGET", STATE, "epoch", "revision")
  return (stored[1] or "") .. "-" .. (stored[2] or 0)
end

local function check_version(wanted)
  if wanted == "-" then return ledger.exists and "sale_exists" end
  return wanted and not (ledger.exists and (wanted == "*" or wanted == version())) and "changed_meanwhile"
end

-- What the earlier URL did says nothing of the new one, so the orders that were waiting for a retry are due at once.
local function restart_deliveries()
  local DUE, MOST_RESTARTED = 600000, 5000
  call("HDEL", STATE, "notify_error", "delivered_at")
  ledger.set("delivered", 0)
  for _, order in ipairs(redis.pcall("XPENDING", ORDERS, "notify", "-", "+", MOST_RESTARTED)) do
    call("XCLAIM", ORDERS, "notify", "gateways", 0, order[1], "IDLE", DUE, "RETRYCOUNT", 0, "JUSTID")
  end
end

local function put()
  local given = {}
  for at = 6, #ARGV, 2 do given[ARGV[at]] = ARGV[at + 1] end
  local function wanted(name) return tonumber(given[name]) or sale[name] end
  local conflict = check_version(given.if_match)
  if conflict then return conflict end
  given.if_match = nil
  if given.total and ledger.items then return "total_of_items" end
  local mistake, items
  if given.items then mistake, items, given.total = changed_items(cjson.decode(given.items)) end
  if mistake then return mistake end
  if not ledger.exists and not given.total then return "total_required" end
  if wanted("total") < sale.held + sale.confirmed then return "total_too_low" end
  if wanted("ends_at") > 0 and wanted("ends_at") <= wanted("starts_at") then return "bad_window" end

  if not ledger.exists then
    call("UNLINK", HOLDS, WINNERS)
    redis.pcall("XGROUP", "CREATE", ORDERS, "notify", "0", "MKSTREAM")
    ledger.exists, sale.per_user, sale.hold_seconds = true, 1, 300
    ledger.set("format", 2)
    ledger.set("epoch", ARGV[4])
    ledger.set("notify_secret", ARGV[5])
  end
  if given.notify_url and given.notify_url ~= ledger.get("notify_url") then restart_deliveries() end
  ledger.set("revision", (ledger.get("revision") or 0) + 1)
  if items and not ledger.items and sale.per_user > 1 then sale.has_cap = 1 end
  if items then ledger.items, ledger.have_items_changed, given.items = items, true, nil end
  for name, value in pairs(given) do
    if sale[name] then sale[name] = tonumber(value) else ledger.set(name, value) end
  end
  if ledger.items and sale.has_cap == 0 then derive_cap() end
end

if action == "put" and ledger.exists then ledger.force_write() end
local refusal = action == "put" and put() or not ledger.exists and "sale_not_found"
local sale_state, waiting = ledger.commit(action ~= "read"), undelivered()
if action == "delete" and sale.notifies == 1 and waiting > 0 then refusal = "orders_undelivered" end
local webhook = call("HMGET", STATE, "notify_url", "notify_secret", "notify_error", "delivered")
local order_count = call("XLEN", ORDERS) - sale.refunds
if action == "delete all" or (action == "delete" and not refusal) then call("UNLINK", unpack(KEYS)) end
return { sale_state, refusal or "", order_count, waiting, webhook, version() }
