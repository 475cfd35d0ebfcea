-- The interface of lua-tablepool.
local new_table, clear_table = require "table.new", require "table.clear"
local MAX_POOL_SIZE = 200
local pools = {}

local tablepool = {}

function tablepool.fetch(name, array_size, hash_size)
  return pools[name] and table.remove(pools[name]) or new_table(array_size, hash_size)
end

function tablepool.release(name, used, keeps_contents)
  if not used then error("object empty", 2) end
  if not keeps_contents then clear_table(setmetatable(used, nil)) end
  pools[name] = pools[name] or {}
  if #pools[name] < MAX_POOL_SIZE then table.insert(pools[name], used) end
end

return tablepool
