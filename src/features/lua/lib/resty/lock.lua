-- The interface of lua-resty-lock.
local native, ngx = ...
local min = math.min

local lock = { _VERSION = "0.09" }
lock.__index = lock

-- A lock that has expired may belong to someone else by now, so each holder stores a value of its own.
local token_prefix, tokens = native.to_hex(tostring(lock)) .. ":", 0

local function release(held)
  local key = held.key
  held.key = nil
  if key and held.dict:get(key) == held.token then return held.dict:delete(key) end
  return true
end

function lock.new(_, dict_name, options)
  local dict = ngx.shared[dict_name]
  if not dict then return nil, "dictionary not found" end
  options = options or {}
  local exptime = options.exptime or 30
  -- The lock is released when its object is collected.
  local held, finalizer = { dict = dict }, newproxy(true)
  getmetatable(finalizer).__gc = function() release(held) end
  return setmetatable({
    held = held, finalizer = finalizer, exptime = exptime, timeout = min(options.timeout or 5, exptime),
    step = options.step or 0.001, ratio = options.ratio or 2, max_step = options.max_step or 0.5,
  }, lock)
end

-- Returns the seconds that it has waited.
function lock:lock(key)
  if not key then return nil, "nil key" end
  local held, waited, step = self.held, 0, self.step
  if held.key then return nil, "locked" end
  tokens = tokens + 1
  held.token = token_prefix .. ngx.worker.pid() .. ":" .. tokens
  while true do
    local is_added, failure = held.dict:add(key, held.token, self.exptime)
    if is_added then break end
    if failure ~= "exists" then return nil, failure end
    if waited >= self.timeout then return nil, "timeout" end
    local pause = min(step, self.timeout - waited)
    ngx.sleep(pause)
    waited, step = waited + math.max(pause, 0.001), min(math.max(step * self.ratio, 0.001), self.max_step)
  end
  held.key = key
  return waited
end

function lock:unlock()
  if not self.held.key then return nil, "unlocked" end
  local is_released, failure = release(self.held)
  if is_released then return 1 end
  return nil, failure
end

function lock:expire(seconds)
  local held = self.held
  if not held.key then return nil, "unlocked" end
  if held.dict:get(held.key) ~= held.token then return nil, "not found" end
  return held.dict:expire(held.key, seconds or self.exptime)
end

return lock
