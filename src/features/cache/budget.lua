-- Keeps a partition within its budget, for the scripts beside this one. KEYS are an entry, the partition's entries by
-- when they were last used, and their sizes, with the sum under "total". An entry that has expired stays counted until
-- it is the least recently used.
local call, KEY, USED, SIZES = redis.call, KEYS[1], KEYS[2], KEYS[3]
local BOOKKEEPING, MOST_EVICTED = 200, 1000
local budget = {}

local function forget(key)
  local size = call("HGET", SIZES, key)
  call("ZREM", USED, key)
  if not size then return tonumber(call("HGET", SIZES, "total")) or 0 end
  call("HDEL", SIZES, key)
  return call("HINCRBY", SIZES, "total", "-" .. size)
end

function budget.remove()
  local removed = call("UNLINK", KEY)
  if forget(KEY) <= 0 then call("UNLINK", USED, SIZES) end
  return removed
end

function budget.touch(now) call("ZADD", USED, "XX", now, KEY) end

-- For after the entry has changed.
function budget.settle(now, most_bytes)
  local usage = call("MEMORY", "USAGE", KEY, "SAMPLES", 0)
  if not usage then return budget.remove() end
  local size, life = usage + 2 * #KEY + BOOKKEEPING, call("PTTL", KEY)
  local total = call("HINCRBY", SIZES, "total", size - (call("HGET", SIZES, KEY) or 0))
  call("HSET", SIZES, KEY, size)
  call("ZADD", USED, now, KEY)
  if call("PTTL", USED) < life then call("PEXPIRE", USED, life) end
  if call("PTTL", SIZES) < life then call("PEXPIRE", SIZES, life) end
  for _ = 1, MOST_EVICTED do
    if total <= most_bytes then return end
    local oldest = call("ZRANGE", USED, 0, 0)[1]
    -- A Redis that evicts keys itself may have taken the order of use.
    if not oldest then return call("UNLINK", SIZES) end
    call("DEL", oldest)
    total = forget(oldest)
  end
end

return budget
