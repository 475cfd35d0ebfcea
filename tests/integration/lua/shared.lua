-- ngx.shared. The dictionary is empty as each case begins.
local cases = require "cases"
local raised, show = cases.raised, cases.show
local dict = ngx.shared.small

return {
  function() return dict:set("a", "text") end,
  function()
    dict:set("a", "x\0y") dict:set("b", 1.5) dict:set("c", false) return dict:get("a"), dict:get("b"), dict:get("c")
  end,
  function() return dict:get("missing") end,
  function() dict:set("a", 1, 0, 7) return dict:get("a") end,
  function() dict:set("a", 1, 0, -1) return dict:get("a") end,
  function() dict:set("a", "") return dict:get("a") end,
  function() dict:set(12, 1) return dict:get("12") end,
  function() dict:set("a", 1) dict:set("a", nil) return dict:get("a") end,
  function() dict:set("a", 1) dict:delete("a") return dict:get("a"), dict:get_keys() end,
  function() return dict:set("a", {}) end,
  function() return dict:set(nil, 1) end,
  function() return dict:get("") end,
  function() return dict:set(("k"):rep(65536), 1) end,
  function() return raised(dict.set, dict, "a", 1, -1) end,
  function() return raised(dict.get, "a") end,
  function() return show(dict:add("a", 1)), show(dict:add("a", 2)), dict:get("a") end,
  function() return show(dict:safe_add("a", 1)), show(dict:safe_add("a", 2)) end,
  function() return dict:add("a", nil) end,
  function() return show(dict:replace("a", 1)), dict:set("a", 2), show(dict:replace("a", "x")), dict:get("a") end,
  function() return dict:safe_set("a", 1) end,
  function() return dict:set("big", ("x"):rep(200000)) end,
  function() return dict:safe_set("big", ("x"):rep(200000)) end,
  function() dict:set("a", 1, 0.001) ngx.sleep(0.02) return dict:get("a"), dict:get_keys() end,
  function() dict:set("a", 1, 0.001, 3) ngx.sleep(0.02) return dict:get_stale("a") end,
  function() dict:set("a", 1) return dict:get_stale("a") end,
  function() return dict:get_stale("missing") end,
  function() dict:set("a", 1, 0.001) ngx.sleep(0.02) return dict:add("a", 2) end,
  function() dict:set("a", 1, 0.001) ngx.sleep(0.02) return dict:replace("a", 2) end,
  function() return dict:incr("n", 1) end,
  function() dict:set("n", 1) return dict:incr("n", 2.5) end,
  function() return show(dict:incr("n", 1, 10)), show(dict:incr("n", -3, 10)) end,
  function() dict:set("n", "1") return dict:incr("n", 1) end,
  function() dict:incr("n", 1, 0, 0.001) ngx.sleep(0.02) return dict:incr("n", 1, 5) end,
  function() dict:incr("n", 1, 0, 100) dict:incr("n", 1, 0, 1) return dict:ttl("n") > 50 end,
  function() return raised(dict.incr, dict, "n", 1, nil, 1) end,
  function() return raised(dict.incr, dict, "n", 1, 0, -1) end,
  function() return dict:incr("n", "2", "3") end,
  function() return dict:ttl("missing") end,
  function() dict:set("a", 1) return dict:ttl("a") end,
  function() dict:set("a", 1) return dict:expire("a", 100), math.ceil(dict:ttl("a") / 50) end,
  function() dict:set("a", 1, 100) dict:expire("a", 0) return dict:ttl("a") end,
  function() return dict:expire("missing", 1) end,
  function() return dict:lpush("l", "a"), dict:lpush("l", 2), dict:rpush("l", "c"), dict:llen("l") end,
  function()
    dict:rpush("l", "a") dict:rpush("l", 2) return dict:rpop("l"), dict:lpop("l"), dict:lpop("l"), dict:get_keys()
  end,
  function() return dict:llen("missing"), dict:rpop("missing") end,
  function() dict:set("a", 1) return show(dict:lpush("a", 1)), show(dict:lpop("a")), show(dict:llen("a")) end,
  function() dict:lpush("l", 1) return show(dict:get("l")), show(dict:incr("l", 1)) end,
  function() dict:lpush("l", 1) dict:set("l", "plain") return dict:get("l") end,
  function() return dict:lpush("l", true) end,
  function() dict:lpush("l", 1) dict:expire("l", 0.001) ngx.sleep(0.02) return dict:lpush("l", 2) end,
  function() local length, failure repeat length, failure = dict:rpush("l", "x") until not length return failure end,
  function() dict:set("a", 1) dict:set("b", 1) dict:set("c", 1) return dict:get_keys(), dict:get_keys(2) end,
  function() dict:set("a", 1) dict:set("b", 1) dict:get("a") return dict:get_keys() end,
  function() dict:set("a", 1) dict:flush_all() return dict:get("a"), dict:get_keys() end,
  function()
    for i = 1, 3 do dict:set(i, 1) end dict:expire(2, 0.001) ngx.sleep(0.02)
    return dict:flush_expired(), dict:get_keys()
  end,
  function() return dict:capacity(), dict:free_space() > 0, ngx.shared.missing end,
  function() for i = 1, 5000 do dict:set(i, 1) end return dict:get(1), dict:get(5000), dict:set("more", 1) end,
  function() for i = 1, 5000 do dict:set(i, 1) dict:get(1) end return dict:get(1), dict:get(2) end,
  function() for i = 1, 5000 do dict:set(i, 1) end return dict:safe_set("more", 1) end,
}
