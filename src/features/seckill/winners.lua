-- For a gateway that means to refuse the crowd itself: gives the winners that it lacks, and notes that it must be told
-- of any change. ARGV[3] to ARGV[5] are the epoch, length and last bytes of what it has.
local ledger = ...
local CHUNK = 256 * 1024
local standing = ledger.commit()
if not ledger.exists or ledger.state() == "open" then return { standing } end

local epoch, from, tail = redis.call("HGET", KEYS[1], "epoch"), tonumber(ARGV[4]), ARGV[5]
if epoch ~= ARGV[3] or redis.call("GETRANGE", KEYS[4], from - #tail, from - 1) ~= tail then from = 0 end
if ledger.told ~= ledger.outlook() then redis.call("HSET", KEYS[1], "told", ledger.outlook()) end
return { standing, epoch, from, redis.call("GETRANGE", KEYS[4], from, from + CHUNK - 1), redis.call("STRLEN", KEYS[4]) }
