-- Coroutines that can wait for the event loop, ngx.thread, ngx.on_abort and ngx.semaphore.
local native, ngx = ...
local create, raw_resume, raw_status = coroutine.create, coroutine.resume, coroutine.status
local yield, running, wait_sentinel = coroutine.yield, coroutine.running, native.wait_sentinel
local MAX_DEPTH = 200 -- Each level of nesting uses some of the worker's C stack.

-- Maps each coroutine that a script created to true, or to false while that coroutine is being resumed.
local resumable = setmetatable({}, { __mode = "k" })
local depths = setmetatable({}, { __mode = "k" })
local light_threads = setmetatable({}, { __mode = "k" })

function coroutine.create(body)
  local made = create(body)
  resumable[made] = true
  return made
end

function coroutine.status(thread)
  local status, light = raw_status(thread), light_threads[thread]
  if light and (light.results or light.is_killed) then return light.is_reaped and "dead" or "zombie" end
  if status ~= "suspended" or resumable[thread] then return status end
  return "running"
end

-- Passes a coroutine's wait up to the event loop, and passes the results back down.
local function relay(thread, ok, ...)
  if ok and rawequal(..., wait_sentinel) then return relay(thread, raw_resume(thread, yield(wait_sentinel))) end
  resumable[thread] = true
  return ok, ...
end

local function resume(thread, ...)
  if type(thread) ~= "thread" then error("bad argument #1 to 'resume' (coroutine expected)", 2) end
  if not resumable[thread] then return false, "cannot resume " .. coroutine.status(thread) .. " coroutine" end
  local depth = (depths[running()] or 0) + 1
  if depth > MAX_DEPTH then return false, "coroutines are nested more than 200 deep" end
  resumable[thread], depths[thread] = false, depth
  return relay(thread, raw_resume(thread, ...))
end
coroutine.resume = resume

local function results_or_error(ok, ...)
  if not ok then error(..., 2) end
  return ...
end

function coroutine.wrap(body)
  local thread = coroutine.create(body)
  return function(...) return results_or_error(resume(thread, ...)) end
end

local function log_failure(cause)
  native.log_failure(debug.traceback("lua user thread aborted: runtime error: " .. tostring(cause), 2))
  return cause
end

ngx.thread = {}

function ngx.thread.spawn(body, ...)
  if type(body) ~= "function" then error("bad argument #1 to 'spawn' (Lua function expected)", 2) end
  local light, arguments, thread = { parent = native.thread_id() }, native.pack(...), nil
  native.spawn(function()
    thread, light.id = running(), native.thread_id()
    light_threads[thread] = light
    light.results = native.pack(xpcall(body, log_failure, unpack(arguments, 1, arguments.n)))
    if light.is_awaited then native.wake(light.parent) end
  end)
  return thread
end

function ngx.thread.wait(...)
  local threads = native.pack(...)
  if threads.n == 0 then error("at least one coroutine should be specified", 2) end
  for i = 1, threads.n do
    local light = light_threads[threads[i]]
    if type(threads[i]) ~= "thread" then error("bad argument #" .. i .. " to 'wait' (lua thread expected)", 2) end
    if not light then error("attempt to wait on a coroutine that is not a user thread", 2) end
    if light.parent ~= native.thread_id() then error("only the parent coroutine can wait on the thread", 2) end
    threads[i] = light
  end
  while true do
    local has_live = false
    for _, light in ipairs(threads) do
      if light.results and not light.is_reaped then
        light.is_reaped = true
        return unpack(light.results, 1, light.results.n)
      end
      has_live = has_live or not light.is_reaped
    end
    if not has_live then return nil, "already waited or killed" end
    for _, light in ipairs(threads) do light.is_awaited = true end
    native.sleep()
    for _, light in ipairs(threads) do light.is_awaited = false end
  end
end

function ngx.thread.kill(thread)
  if type(thread) ~= "thread" then error("bad argument #1 to 'kill' (lua thread expected)", 2) end
  local light = light_threads[thread]
  if not light then return nil, "not user thread" end
  if light.parent ~= native.thread_id() then return nil, "killer not parent" end
  if light.is_reaped then return nil, "already waited or killed" end
  light.is_reaped = true
  if light.results then return nil, "already terminated" end
  light.is_killed = true
  native.kill(light.id)
  return 1
end

function ngx.on_abort(callback)
  if type(callback) ~= "function" then error("bad argument #1 to 'on_abort' (Lua function expected)", 2) end
  local refusal = native.abort_refusal()
  if refusal then return nil, refusal end
  native.spawn(function()
    native.wait_for_abort()
    xpcall(callback, log_failure)
  end)
  return 1
end

local semaphore = {}
semaphore.__index = semaphore

function semaphore.new(count)
  count = tonumber(count) or 0
  if count < 0 then error("no negative number", 2) end
  return setmetatable({ resources = count, waiting = 0, first = 1, last = 0 }, semaphore)
end

function semaphore:count() return self.resources - self.waiting end

-- The semaphore's own array is the queue of waiters, from index `first` to index `last`.
local function dequeue(self)
  self[self.first], self.first = nil, self.first + 1
end

function semaphore:wait(seconds)
  seconds = tonumber(seconds) or 0
  if seconds < 0 then error("no negative number", 2) end
  if self.resources > 0 then
    self.resources = self.resources - 1
    return true
  end
  if seconds == 0 then return nil, "timeout" end
  local waiter = { id = native.thread_id() }
  self[self.last + 1], self.last, self.waiting = waiter, self.last + 1, self.waiting + 1
  native.sleep(seconds * 1000)
  if waiter.is_acquired then return true end
  waiter.timed_out, self.waiting = true, self.waiting - 1
  while self[self.first] and self[self.first].timed_out do dequeue(self) end
  return false, "timeout" -- nginx also returns false here, not nil.
end

function semaphore:post(count)
  count = tonumber(count) or 1
  if count < 1 then error("positive number required", 2) end
  while count > 0 and self[self.first] do
    local waiter = self[self.first]
    dequeue(self)
    if not waiter.timed_out then
      waiter.is_acquired, self.waiting = native.wake(waiter.id), self.waiting - 1
      if waiter.is_acquired then count = count - 1 end
    end
  end
  self.resources = self.resources + count
  return true
end

package.loaded["ngx.semaphore"] = semaphore
