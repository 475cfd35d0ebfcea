-- Each function uses one library, and raises an error at the first result that is not the documented one.
local HOST = "127.0.0.1"
local checks = {}

local function show(value)
  if value == ngx.null then return "null" end
  if type(value) == "string" then return "'" .. value .. "'" end
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for key, each in pairs(value) do fields[#fields + 1] = key .. "=" .. show(each) end
  table.sort(fields)
  return "{" .. table.concat(fields, " ") .. "}"
end

local function expect(wanted, ...)
  local shown = {}
  for i = 1, select("#", ...) do shown[i] = show((select(i, ...))) end
  while shown[#shown] == "nil" do shown[#shown] = nil end
  if table.concat(shown, " ") ~= wanted then error("wanted " .. wanted .. ", got " .. table.concat(shown, " "), 2) end
end

function checks.cjson()
  local json, safe = require "cjson", require "cjson.safe"
  local marked = { json.empty_array, setmetatable({}, json.array_mt), setmetatable({}, json.empty_array_mt), {} }
  expect("'[[],[],[],{}]'", json.encode(marked))
  expect("'[1]'", json.encode(setmetatable({ 1, name = 2 }, json.array_mt)))
  expect([['["a\/\"\\\n\u0001é",null,0.1,1e+15,true]']], json.encode { 'a/"\\\n\1é', ngx.null, 0.1, 1e15, true })
  expect([['[1,null,3]' '{"0":1}']], json.encode { 1, nil, 3 }, json.encode { [0] = 1 })
  expect("nil 'Cannot serialise function: type not supported'", safe.encode { print })
  expect("nil 'Cannot serialise table: excessively sparse array'", safe.encode { [100] = 1 })
  expect("nil 'Cannot serialise number: must not be NaN or Infinity'", safe.encode(0 / 0))
  local cycle = {}
  cycle[1] = cycle
  expect("nil 'Cannot serialise, excessive nesting (1001)'", safe.encode(cycle))

  local own = json.new()
  own.encode_empty_table_as_object(false)
  own.encode_escape_forward_slash(false)
  own.encode_number_precision(16)
  own.encode_sparse_array(true)
  own.encode_skip_unsupported_value_types(true)
  expect([['[[],"/",1234567890123456,{"100":1}]' '{}']], own.encode { {}, "/", 1234567890123456, print, { [100] = 1 } },
    json.encode {})
  own = json.new()
  own.decode_array_with_array_mt(true)
  expect([==['[[],{},"[] \"[]\\",[[]]]']==], own.encode(own.decode [==[[ [ ], {}, "[] \"[]\\", [[]]]]==]))
  assert(not pcall(own.decode, "[1,") and safe.decode("[1,") == nil)
end

function checks.digests()
  local digest = require("resty.sha256"):new()
  digest:update("abc")
  expect("'ba7816bf8f01cfea'", require("resty.string").to_hex(digest:final()):sub(1, 16))
  local cipher = require("resty.aes"):new("secret")
  expect("'words'", cipher:decrypt(cipher:encrypt("words")))
  expect("16", #require("resty.random").bytes(16))
end

function checks.lock()
  local lock = require "resty.lock"
  local first, second = lock:new("locks"), lock:new("locks", { timeout = 0.01 })
  expect("0", first:lock("key"))
  expect("nil 'locked'", first:lock("other"))
  expect("nil 'timeout'", second:lock("key"))
  local waiter = ngx.thread.spawn(function() return lock:new("locks"):lock("key") > 0 end)
  expect("1 nil 'unlocked'", first:unlock(), first:unlock())
  expect("true true", ngx.thread.wait(waiter))
  collectgarbage()
  collectgarbage()
  expect("0", second:lock("key"))

  assert(second:expire(0.001))
  assert(first:lock("key"))
  second:unlock()
  expect("nil 'timeout'", second:lock("key"))
  expect("nil 'dictionary not found'", lock:new("none"))
end

function checks.redis(port)
  local function open()
    local client = require("resty.redis"):new()
    assert(client:connect(HOST, port))
    return client
  end
  local client, listener = open(), open()
  expect("'OK' 'a\r\nb' null 1", client:set("text", "a\r\nb"), client:get("text"), client:get("no"), client:incr("n"))
  expect("false 'ERR value is not an integer or out of range'", client:incr("text"))
  client:init_pipeline()
  client:hmset("hash", { name = "ann" })
  client:incr("text")
  client:hgetall("hash")
  local replies = client:commit_pipeline()
  expect("'OK' false {name='ann'}", replies[1], replies[2][1], client:array_to_hash(replies[3]))

  expect("2", listener:subscribe("news", "sport")[2][3])
  client:publish("news", "early")
  expect("{1='unsubscribe' 2='sport' 3=1}", listener:unsubscribe("sport"))
  expect("{1='message' 2='news' 3='early'}", listener:read_reply())
  listener:set_timeout(10)
  expect("nil 'timeout'", listener:read_reply())
  expect("nil 'subscribed state'", listener:set_keepalive())
  client:set_timeout(10)
  expect("nil 'timeout'", client:blpop("empty", 5))
  expect("nil 'closed'", client:get("text"))
end

function checks.mysql(port)
  local login = { host = HOST, port = port, user = "app", password = "hunter2-of-the-app", database = "shop" }
  local db = require("resty.mysql"):new()
  expect("1 0", db:connect(login), db:get_reused_times())
  assert(db:server_ver():find("MariaDB"))
  assert(db:query("CREATE TABLE cats (id SERIAL, name TEXT, age INT, weight DECIMAL(4,1))"))
  local name = "Tom's 猫"
  expect("{affected_rows=1 insert_id=1 server_status=2 warning_count=0}",
    db:query("INSERT INTO cats (name, weight) VALUES (" .. ngx.quote_sql_str(name) .. ", 4.5)"))
  expect("{1={age=null id='1' name='" .. name .. "' weight=4.5}}", db:query("SELECT * FROM cats"))
  expect("{}", db:query("SELECT * FROM cats WHERE 0"))
  expect("nil 'Table 'shop.dogs' doesn't exist' 1146 '42S02'", db:query("SELECT * FROM dogs"))
  expect("5000", #db:query("SELECT seq, REPEAT('x', 1000) FROM seq_1_to_5000"))

  db:set_compact_arrays(true)
  expect("{1={1=1}} 'again'", db:query("SELECT 1; SELECT 2; SELECT wrong"))
  expect("nil 'cannot be reused in the current connection state: 2'", db:set_keepalive())
  expect("{1={1=2}} 'again'", db:read_result())
  expect("1054", (select(3, db:read_result())))
  expect("1 1 1", db:set_keepalive(), db:connect(login), db:get_reused_times())

  db:set_timeout(50)
  expect("nil 'failed to receive the result: timeout'", db:query("SELECT SLEEP(5)"))
  expect("nil 'failed to send query: closed'", db:query("SELECT 1"))
  db:set_timeout(60000)
  assert(db:connect(login))
  ngx.thread.kill(ngx.thread.spawn(db.query, db, "SELECT seq, SLEEP(1) FROM seq_1_to_5"))
  assert(db:connect(login))
  assert(db:set_keepalive())
  login.password = "wrong"
  expect("1045 '28000'", select(3, db:connect(login)))
  login.port = 1
  assert(select(2, db:connect(login)):find("^failed to connect: "))
end

function checks.memcached(port)
  local client = require("resty.memcached"):new()
  assert(client:connect(HOST, port))
  expect("1 'a\r\nb' '7'", client:set("a key\r\n", { "a", { "\r\n" }, "b" }, 0, 7), client:get("a key\r\n"))
  expect("", client:get("none"))
  expect("nil 'NOT_STORED'", client:add("a key\r\n", 1))
  expect("1 '6' '4'", client:set("n", 1), client:incr("n", 5), client:decr("n", 2))
  expect("{n={1='4' 2='0'}}", client:get { "n", "none" })
  local unique = select(3, client:gets("n"))
  expect("1 nil 'EXISTS'", client:cas("n", 9, unique), client:cas("n", 8, unique))
  client:init_pipeline()
  client:touch("n", 60)
  client:get("n")
  client:delete("n")
  expect("{1={1=1} 2={1='9' 2='0'} 3={1=1}}", client:commit_pipeline())
  assert(client:version():find("^%d") and #client:stats() > 10)
  expect("1 1 nil nil 'closed'", client:flush_all(), client:set_keepalive(), client:get("n"))
end

function checks.dns(port)
  local resolver = assert(require("resty.dns.resolver"):new { nameservers = { { HOST, port } }, timeout = 10000 })
  expect("'192.0.2.7' '192.0.2.7'", resolver:query("shop.test")[1].address, resolver:tcp_query("shop.test")[1].address)

  local socket = ngx.socket.udp()
  expect("1", socket:setpeername(HOST, port))
  socket:settimeout(10)
  expect("nil 'timeout'", socket:receive())
  socket:settimeout(10000)
  expect("1 1 nil 'connection refused'", socket:setpeername(HOST, 1), socket:send("lost"), socket:receive())
  expect("1 nil 'closed'", socket:close(), socket:send("late"))

  socket = ngx.socket.tcp()
  expect("1 1", socket:bind("127.0.0.9"), socket:connect(HOST, port))
  expect("0 true 1", socket:getoption("keepalive"), socket:setoption("keepalive", true), socket:getoption("keepalive"))
  expect("nil 'unsupported option colour'", socket:getoption("colour"))
end

return checks
