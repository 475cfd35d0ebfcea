-- Keeps a partition within its size limit by evicting the least recently used entries. The other scripts receive this
-- module as their argument. KEYS are the entry, a sorted set of the partition's entries by last use, and a hash of
-- their sizes with the sum under "total". An expired entry stays counted until it is evicted.
local call, KEY, LRU, SIZES = redis.call, KEYS[1], KEYS[2], KEYS[3]
local OVERHEAD_BYTES, MOST_EVICTED = 200, 1000
local eviction = {}

local function untrack(key)
  local size = call("HGET", SIZES, key)
  call("ZREM", LRU, key)
  if not size then return tonumber(call("HGET", SIZES, "total")) or 0 end
  call("HDEL", SIZES, key)
  return call("HINCRBY", SIZES, "total", "-" .. size)
end

function eviction.remove()
  local removed = call("UNLINK", KEY)
  if untrack(KEY) <= 0 then call("UNLINK", LRU, SIZES) end
  return removed
end

function eviction.touch(now) call("ZADD", LRU, "XX", now, KEY) end

-- Records the entry's new size, and evicts entries until the partition fits. Call it after every change to the entry.
function eviction.update_and_evict(now, max_bytes)
  local usage = call("MEMORY", "USAGE", KEY, "SAMPLES", 0)
  if not usage then return eviction.remove() end
  local size, ttl = usage + 2 * #KEY + OVERHEAD_BYTES, call("PTTL", KEY)
  local total = call("HINCRBY", SIZES, "total", size - (call("HGET", SIZES, KEY) or 0))
  call("HSET", SIZES, KEY, size)
  call("ZADD", LRU, now, KEY)
  if call("PTTL", LRU) < ttl then call("PEXPIRE", LRU, ttl) end
  if call("PTTL", SIZES) < ttl then call("PEXPIRE", SIZES, ttl) end
  for _ = 1, MOST_EVICTED do
    if total <= max_bytes then return end
    local oldest = call("ZRANGE", LRU, 0, 0)[1]
    -- If Redis evicts keys itself, it may have removed the sorted set.
    if not oldest then return call("UNLINK", SIZES) end
    call("DEL", oldest)
    total = untrack(oldest)
  end
end

return eviction
