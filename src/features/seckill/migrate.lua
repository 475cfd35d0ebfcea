-- Upgrades a sale from format 1, which named a user by an undecoded $arg_NAME. Each call scans one page of the sale's
-- fields from the cursor ARGV[3], and records each undecoded name as an alias of the decoded name. The reply has the
-- sale's state and the next cursor, which is "0" at the end.
local ledger = ...
local call, STATE = redis.call, KEYS[1]
if not ledger.exists or call("HGET", STATE, "format") then return { ledger.commit(), "0" } end

local page = call("HSCAN", STATE, ARGV[3], "MATCH", "u:*[%+]*", "COUNT", 1000)
for at = 1, #page[2], 2 do
  local old = page[2][at]
  local new = ledger.decoded(old)
  local spellings = cjson.decode(call("HGET", STATE, "a:" .. new) or "{}")
  spellings[old] = true
  if new ~= old then call("HSET", STATE, "a:" .. new, cjson.encode(spellings), "has_aliases", 1) end
end
if page[1] == "0" then call("HSET", STATE, "format", 2) end
return { ledger.commit(), page[1] }
