-- Lists a sale's orders, the oldest first. ARGV[3] is where in the stream to start, ARGV[4] is the most to list, and
-- ARGV[5] is "uncertain" or "refunded" to list only those. The reply has the sale's state, each order's entry with what
-- it is now, and the id after which to go on, which is "" at the end.
local ledger = ...
local MOST_SCANNED = 1000
local most, wanted = tonumber(ARGV[4]), ARGV[5]
local count = wanted ~= "" and MOST_SCANNED or most + 1 + math.min(ledger.sale.refunds, MOST_SCANNED)
local entries = redis.call("XRANGE", KEYS[3], ARGV[3], "+", "COUNT", count)

local tokens = {}
for i, entry in ipairs(entries) do tokens[i] = "t:" .. entry[2][2] end
ledger.fetch(tokens)

local orders, cursor = {}, #entries == count and entries[count][1] or ""
for i, entry in ipairs(entries) do
  local claim, is_refund = ledger.claim(tokens[i]) or {}, entry[2][11] == "refund"
  local state = claim.state == "r" and "refunded" or entry[2][8] == "1" and claim.use ~= "certain" and "uncertain" or ""
  if not is_refund and (wanted == "" or wanted == state) then
    if #orders == most then
      cursor = orders[most][1][1]
      break
    end
    orders[#orders + 1] = { entry, state }
  end
end
return { ledger.commit(), orders, cursor }
