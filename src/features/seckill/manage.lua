-- Reads, writes or deletes a sale for the admin API. ARGV[3] is "read", "delete", "delete all" or "put". After "put"
-- come a new epoch, a new secret, and pairs of field and value. The reply has the sale's state, a refusal or "", the
-- numbers of orders and of undelivered orders, and the webhook's fields.
local ledger = ...
local call, sale, action = redis.call, ledger.sale, ARGV[3]
local STATE, HOLDS, ORDERS, WINNERS = unpack(KEYS)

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
    ledger.set("format", 2)
    ledger.set("epoch", ARGV[4])
    ledger.set("notify_secret", ARGV[5])
  end
  for name, value in pairs(given) do
    if sale[name] then sale[name] = tonumber(value) else ledger.set(name, value) end
  end
end

if action == "put" and ledger.exists then ledger.force_write() end
local refusal = action == "put" and put() or not ledger.exists and "sale_not_found"
local sale_state, waiting = ledger.commit(action ~= "read"), undelivered()
if action == "delete" and sale.notifies == 1 and waiting > 0 then refusal = "orders_undelivered" end
local webhook = call("HMGET", STATE, "notify_url", "notify_secret", "notify_error")
local order_count = call("XLEN", ORDERS)
if action == "delete all" or (action == "delete" and not refusal) then call("UNLINK", unpack(KEYS)) end
return { sale_state, refusal or "", order_count, waiting, webhook }
