-- Cosockets, against a server that sends back the body of each request bare, and against Redis.
local cases = require "cases"
local raised, refuses, show = cases.raised, cases.refuses, cases.show
local HOST = "127.0.0.1"

local function open(options)
  local socket = ngx.socket.tcp()
  socket:settimeout(30000)
  assert(socket:connect(HOST, ngx.var.mirror_port, options))
  return socket
end

local function ask(socket, path, text)
  assert(socket:send { "POST ", path, " HTTP/1.1\r\nHost: a\r\nContent-Length: ", #text, "\r\n\r\n", text })
  return socket
end

-- A socket that is about to get the text; in the second case, and then the end.
local function gets(text) return ask(open(), "/", text) end
local function gets_only(text) return ask(open(), "/close", text) end

local function pieces(reader, size)
  local all = {}
  for piece in function() return reader(size) end do all[#all + 1] = piece end
  return all
end

local function redis()
  local client = require("nginx.redis"):new()
  assert(client:connect(HOST, ngx.var.redis_port))
  assert(client:flushall())
  return client
end

return {
  function() local s = gets("one\r\ntwo\n\n") return s:receive(), s:receive("*l"), s:receive() end,
  function() return gets("a\rb\r\r\n"):receive() end,
  function() local s = gets("abcdef") return s:receive(2), s:receive("3"), s:receive(0), s:receive(1) end,
  function() return gets_only("all\nof it"):receive("*a") end,
  function() return gets_only(""):receive("*a") end,
  function() return gets_only("half"):receive() end,
  function() return gets_only("half"):receive(10) end,
  function() local s = gets_only("") s:receive() return s:receive() end,
  function() local s = gets("abc") return s:receiveany(2), s:receiveany(10) end,
  function() return #gets(("x"):rep(30000)):receive(30000) end,
  function() local s = gets("a\nhalf") s:receive() s:settimeout(20) return s:receive() end,
  function()
    local s = open() s:settimeouts(0, 0, 20) s:receive() s:settimeout(30000) return ask(s, "/", "alive\n"):receive()
  end,
  function()
    local s = open() return refuses(s.receive, s, "*x"), refuses(s.receive, s, -1), refuses(s.receiveany, s, 0)
  end,
  function() local s = open() return raised(s.settimeout, s, -1) end,
  function() local s = gets("a--b--rest\n") local read = s:receiveuntil("--") return read(), read(), s:receive() end,
  function() return gets("a--b"):receiveuntil("--", { inclusive = true })() end,
  function() return gets("aaab"):receiveuntil("aab")() end,
  function() return gets("--"):receiveuntil("--")() end,
  function() return gets_only("no - mark"):receiveuntil("--")() end,
  function() return pieces(gets("hello, world!\r\n--end"):receiveuntil("\r\n--end"), 4) end,
  function() return pieces(gets("12345678--"):receiveuntil("--"), 4) end,
  function() local read = gets("abc--de--"):receiveuntil("--") return pieces(read, 2), pieces(read, 2) end,
  function() local s = gets("abcdef--") local read = s:receiveuntil("--") return read(2), s:receive(1), read() end,
  function() return open():receiveuntil("") end,
  function() return open():send("GET"), open():send { "G", { "E" }, "T" }, open():send("") end,
  function() local s = open() return refuses(s.send, s, { true }), refuses(s.send, s, print) end,
  function() local s = open() return s:close(), s:close() end,
  function()
    local s = open() s:close() return show(s:send("a")), show(s:receive()), show(s:getreusedtimes()), s:setkeepalive()
  end,
  function() local s = ngx.socket.tcp() return show(s:send("a")), show(s:receive()), show(s:close()) end,
  function() return ngx.socket.tcp():connect(HOST, ngx.var.closed_port) end,
  function() return ngx.socket.connect(HOST, ngx.var.closed_port) end,
  function() return ngx.socket.tcp():connect(HOST, 70000) end,
  function() return ngx.socket.tcp():connect("unix:/no/such/socket") end,
  function() return ask(ngx.socket.connect(HOST, ngx.var.mirror_port), "/", "a\n"):receive() end,
  function()
    local s = gets("old\n") s:receive() s:connect(HOST, ngx.var.mirror_port) return ask(s, "/", "new\n"):receive()
  end,
  function()
    local s = open { pool = "a" } return s:getreusedtimes(), s:setkeepalive(), open { pool = "a" }:getreusedtimes()
  end,
  function() open { pool = "b" }:setkeepalive() return open { pool = "c" }:getreusedtimes() end,
  function() local s = open { pool = "d" } s:setkeepalive() return s:send("a") end,
  function() open { pool = "e" }:setkeepalive(1) ngx.sleep(0.05) return open { pool = "e" }:getreusedtimes() end,
  function() local s = gets("ab") s:receive(1) return s:setkeepalive() end,
  function() return refuses(open, { pool_size = 0 }), refuses(open, { backlog = -1 }), refuses(open, { pool = {} }) end,
  function() local full = { pool = "g", pool_size = 1, backlog = 0 } return open(full) and raised(open, full) end,
  function()
    local s = ngx.socket.tcp() s:connect("unix:" .. ngx.var.redis_socket) s:send("PING\r\n") return s:receive()
  end,
  function() local c = redis() return c:set("a", "x\r\ny"), c:get("a"), c:get("b"), c:incr("n"), c:mget("a", "b") end,
  function() local c = redis() c:set("a", 1) return c:lpush("a", 1) end,
  function() local c = redis() c:init_pipeline() c:incr("a") c:lpop("a") c:get("a") return c:commit_pipeline() end,
  function() local c = redis() return c:multi(), c:incr("a"), c:incr("a"), c:exec() end,
  function() local c = redis() c:hmset("h", { a = 1 }) return c:array_to_hash(c:hgetall("h")) end,
  function() return redis():eval("return {KEYS[1], ARGV[1], 3}", 1, "k", "v") end,
  function()
    local a, b = redis(), redis() return a:subscribe("news"), b:publish("news", "hi"), a:read_reply(), a:unsubscribe()
  end,
  function() return redis():set_keepalive(10000, 5), redis():get_reused_times() end,
  function()
    local first, second = open { pool = "f" }, open { pool = "f" }
    first:setkeepalive(0, 1)
    second:setkeepalive(0, 1)
    return open { pool = "f" }:getreusedtimes(), open { pool = "f" }:getreusedtimes()
  end,
  function()
    local options = { pool = "h", pool_size = 1, backlog = 1 }
    local first = open(options)
    local waiter = ngx.thread.spawn(function() return open(options):getreusedtimes() end)
    first:setkeepalive()
    return ngx.thread.wait(waiter)
  end,
  function()
    local socket = open()
    local reader = ngx.thread.spawn(function() return socket:receive() end)
    local refusals = show(socket:receive()) .. show(socket:close())
    ask(socket, "/", "both ways\n")
    return refusals, ngx.thread.wait(reader)
  end,
  function()
    local socket = ngx.socket.connect(HOST, ngx.var.tls_port)
    local session, failure = socket:sslhandshake(nil, "mirror.test", true)
    return session ~= nil, failure, ask(socket, "/", "secret\n"):receive()
  end,
  function()
    local socket = ngx.socket.connect(HOST, ngx.var.tls_port)
    return socket:sslhandshake(nil, "other.test", true) == nil, socket:send("a")
  end,
  function()
    local socket = ngx.socket.tcp()
    socket:connect(HOST, ngx.var.tls_port, { pool = "tls" })
    local first = socket:sslhandshake(false)
    socket:setkeepalive()
    socket:connect(HOST, ngx.var.tls_port, { pool = "tls" })
    return first, socket:sslhandshake(false), socket:getreusedtimes(), ask(socket, "/", "again\n"):receive()
  end,
}
