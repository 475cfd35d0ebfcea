-- Returns the winners that a gateway's sold-out cache lacks, and records that the cache must be invalidated when the
-- sale changes. ARGV[3] to ARGV[5] are the epoch, the length and the last bytes of the list that the gateway has.
local ledger = ...
local CHUNK = 256 * 1024
local sale_state = ledger.commit()
if not ledger.exists or ledger.state() == "open" then return { sale_state } end

local epoch, from, tail = redis.call("HGET", KEYS[1], "epoch"), tonumber(ARGV[4]), ARGV[5]
if epoch ~= ARGV[3] or redis.call("GETRANGE", KEYS[4], from - #tail, from - 1) ~= tail then from = 0 end
local fingerprint = ledger.fingerprint()
if ledger.cached_fingerprint ~= fingerprint then redis.call("HSET", KEYS[1], "told", fingerprint) end
local chunk = redis.call("GETRANGE", KEYS[4], from, from + CHUNK - 1)
return { sale_state, epoch, from, chunk, redis.call("STRLEN", KEYS[4]) }
