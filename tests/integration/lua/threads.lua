-- Sleeping, coroutines, light threads, semaphores and timers.
local cases = require "cases"
local raised, refuses, show = cases.raised, cases.refuses, cases.show
local spawn, wait, kill, semaphore = ngx.thread.spawn, ngx.thread.wait, ngx.thread.kill, require "ngx.semaphore"

local function after(seconds, ...)
  ngx.sleep(seconds)
  return ...
end

-- What a timer's call of `body` gives.
local function in_timer(body, ...)
  local done, outcome = semaphore.new(), nil
  assert(ngx.timer.at(0, function(...)
    outcome = show(pcall(body, ...))
    done:post()
  end, ...))
  assert(done:wait(30))
  return (outcome:gsub("[^\"]*:%d+: ", ""))
end

return {
  function() ngx.update_time() local before = ngx.now() ngx.sleep(0.03) return ngx.now() - before > 0.02 end,
  function() ngx.sleep(0) return "awake" end,
  function() return refuses(ngx.sleep, -1), refuses(ngx.sleep), refuses(ngx.sleep, "a") end,
  function() return pcall(after, 0.001, "through pcall") end,
  function() return refuses(table.sort, { 1, 2 }, function() ngx.sleep(0.001) end) end,
  function()
    local co = coroutine.create(function(a) return coroutine.yield(a + 1) end) return coroutine.resume(co, 1)
  end,
  function()
    local up = coroutine.wrap(function() for i = 1, 3 do coroutine.yield(after(0, i)) end end) return up(), up()
  end,
  function() return coroutine.wrap(function() return coroutine.wrap(after)(0.001, "deep") end)() end,
  function()
    local co = coroutine.create(function() end) return coroutine.status(co), coroutine.resume(co), coroutine.status(co)
  end,
  function() local co = coroutine.create(function() end) coroutine.resume(co) return coroutine.resume(co) end,
  function() return coroutine.resume(coroutine.create(function() ngx.sleep(0.001) error("oops", 0) end)) end,
  function() return coroutine.wrap(function() return coroutine.status(coroutine.running()) end)() end,
  function() return coroutine.resume(coroutine.running()) end,
  function() coroutine.wrap(function() ngx.say("inside") ngx.exit(200) end)() ngx.say("unseen") end,
  function() coroutine.wrap(function() ngx.redirect("/x") end)() end,
  function() coroutine.yield() return "resumed" end,
  function() return wait(spawn(function(...) return ... end, 1, nil, 3)) end,
  function() return wait(spawn(after, 0.001, "late")) end,
  function() spawn(function() ngx.say("first") ngx.sleep(0.001) ngx.say("third") end) ngx.say("second") end,
  function() local slow = spawn(after, 60) return show(wait(slow, spawn(after, 0.001, "quick"))), kill(slow) end,
  function() return wait(spawn(function() error("oops", 0) end)) end,
  function()
    local thread = spawn(function() end) return coroutine.status(thread), wait(thread), coroutine.status(thread)
  end,
  function() local thread = spawn(after, 0.001) return coroutine.status(thread), wait(thread) end,
  function() local thread = spawn(function() end) wait(thread) return wait(thread) end,
  function() local thread = spawn(after, 60) return kill(thread), kill(thread) end,
  function() return kill(spawn(function() end)) end,
  function() return kill(coroutine.create(function() end)) end,
  function() return raised(wait, coroutine.create(function() end)) end,
  function() local thread = spawn(after, 0.001) return wait(spawn(function() return raised(wait, thread) end)) end,
  function() spawn(after, 60) spawn(function() ngx.sleep(0.001) ngx.exit(403) end) ngx.sleep(60) end,
  function() spawn(function() ngx.exec("/echo") end) ngx.say("unseen") end,
  function() return wait(spawn(function() return wait(spawn(after, 0.001, "inner")) end)) end,
  function() ngx.ctx.a = 1 return wait(spawn(function() return ngx.ctx.a, ngx.var.arg_a end)) end,
  function() local s = semaphore.new(1) return s:count(), s:wait(0), s:count(), s:wait(0) end,
  function() return semaphore.new():wait(0.001) end,
  function() local s = semaphore.new() local t = spawn(s.wait, s, 30) return s:count(), s:post(2), wait(t) end,
  function() local s = semaphore.new() for i = 1, 3 do spawn(function() s:wait(30) ngx.say(i) end) end s:post(3) end,
  function() return raised(semaphore.new, -1) end,
  function() return in_timer(function(...) return ... end, "a", nil, 3) end,
  function() return in_timer(ngx.get_phase) end,
  function() return in_timer(function() return after(0.001, ngx.timer.running_count()) end) end,
  function() return in_timer(function() return ngx.var.uri end) end,
  function() return in_timer(function() ngx.say("a") end) end,
  function() return in_timer(function() return ngx.req.get_headers() end) end,
  function() ngx.ctx.a = 1 return in_timer(function() ngx.ctx.b = 2 return ngx.ctx end) end,
  function() return in_timer(function() return in_timer(function() return "nested" end) end) end,
  function() return in_timer(function() return wait(spawn(after, 0.001, 1)) end) end,
  function()
    local count = ngx.timer.pending_count local before = count() return ngx.timer.at(600, after), count() - before
  end,
  function() return refuses(ngx.timer.at, 0), refuses(ngx.timer.at, "a", after), raised(ngx.timer.every, 0, after) end,
  function()
    local s = semaphore.new() ngx.timer.every(0.02, function() s:post() end) return s:wait(30), s:wait(30), s:wait(30)
  end,
}
