-- Escaping, arguments, digests and times.
local cases = require "cases"
local raised, refuses = cases.raised, cases.refuses

local every_byte = ""
for i = 0, 255 do every_byte = every_byte .. string.char(i) end

return {
  function() return ngx.escape_uri(every_byte) end,
  function() return ngx.escape_uri(every_byte, 0) end,
  function() return ngx.escape_uri("短 链"), ngx.escape_uri(""), ngx.escape_uri(nil), ngx.escape_uri(1.5) end,
  function() return refuses(ngx.escape_uri, "a", 9) end,
  function() return ngx.unescape_uri("a%20b+c%2Fd%e7%9f%ad") end,
  function()
    return ngx.unescape_uri("%"), ngx.unescape_uri("%2"), ngx.unescape_uri("%zz"), ngx.unescape_uri("%2z%%41")
  end,
  function() return ngx.unescape_uri(nil), ngx.unescape_uri(12), ngx.unescape_uri("%00") end,
  function() return ngx.unescape_uri(ngx.escape_uri(every_byte)) == every_byte end,
  function() return ngx.encode_args { a = every_byte } end,
  function() return ngx.encode_args { ["a b"] = 1.5 }, ngx.encode_args {} end,
  function() return ngx.encode_args { a = true }, ngx.encode_args { a = false }, ngx.encode_args { a = "" } end,
  function() return ngx.encode_args { a = { 1, "x", true, false } }, ngx.encode_args { a = {} } end,
  function()
    return refuses(ngx.encode_args, { a = print }), refuses(ngx.encode_args, { "a" }), refuses(ngx.encode_args, "a")
  end,
  function() return ngx.decode_args("a=1&b=2&a=3&a") end,
  function() return ngx.decode_args("a%20b=c+d&e=%26&f==") end,
  function() return ngx.decode_args("=1&&a=&") end,
  function() return ngx.decode_args("") end,
  function() return ngx.decode_args("a=1&b=2&c=3", 2) end,
  function() return ngx.decode_args("a=1&b=2", 2) end,
  function() local all, cut = ngx.decode_args(("a=1&"):rep(150)) return #all.a, cut end,
  function() return #ngx.decode_args(("a=1&"):rep(150), 0).a end,
  function() return ngx.encode_base64(every_byte) end,
  function() return ngx.encode_base64("a"), ngx.encode_base64("ab"), ngx.encode_base64(""), ngx.encode_base64(nil) end,
  function() return ngx.encode_base64("a", true), ngx.encode_base64("ab", true), ngx.encode_base64("abc", true) end,
  function() return ngx.encode_base64(3.14), raised(ngx.encode_base64, "a", 1) end,
  function()
    return ngx.decode_base64("YQ=="), ngx.decode_base64("YQ"), ngx.decode_base64("YWI"), ngx.decode_base64("")
  end,
  function()
    return ngx.decode_base64("Y"), ngx.decode_base64("Y Q=="), ngx.decode_base64("a-_b"), ngx.decode_base64("YQ==YQ"), 1
  end,
  function() return raised(ngx.decode_base64, nil) end,
  function() return require("ngx.base64").encode_base64url("\255\254\253a") end,
  function()
    return require("ngx.base64").decode_base64url("__79YQ"), require("ngx.base64").decode_base64url("//79")
  end,
  function() return ngx.md5("hello"), ngx.md5(""), ngx.md5(nil), ngx.md5(45) end,
  function() return ngx.md5_bin(every_byte) end,
  function() return ngx.sha1_bin("hello"), ngx.sha1_bin(nil) end,
  function() return ngx.hmac_sha1("key", every_byte), ngx.hmac_sha1("", "") end,
  function() return ngx.crc32_short("hello"), ngx.crc32_long(every_byte), ngx.crc32_long("") end,
  function() return ngx.quote_sql_str(every_byte), ngx.quote_sql_str(""), ngx.quote_sql_str(7) end,
  function() return refuses(ngx.quote_sql_str, nil) end,
  function() return ngx.http_time(1290079655), ngx.http_time(0) end,
  function() return ngx.cookie_time(1290079655), ngx.cookie_time(2200000000) end,
  function() return raised(ngx.http_time, "1"), raised(ngx.cookie_time), raised(ngx.parse_http_time, 1) end,
  function()
    return ngx.parse_http_time("Thu, 18 Nov 2010 11:27:35 GMT"), ngx.parse_http_time("Thu Nov 18 11:27:35 2010")
  end,
  function() return ngx.parse_http_time("Thursday, 18-Nov-10 11:27:35 GMT"), ngx.parse_http_time("soon"), 1 end,
  function() return ngx.parse_http_time(ngx.cookie_time(1290079655)) end,
  function() return ngx.time() == math.floor(ngx.now()), math.abs(ngx.time() - os.time()) < 60 end,
  function() return ngx.today() == ngx.localtime():sub(1, 10), (ngx.utctime():gsub("%d", "0")) end,
  function() local before = ngx.now() os.execute("sleep 0.01") return ngx.now() == before end,
  function() local before = ngx.now() os.execute("sleep 0.01") ngx.update_time() return ngx.now() > before end,
  function()
    return require("cjson").encode { 1, "a/b", ngx.null }, require("cjson").decode('{"a":null}').a == ngx.null
  end,
  function() return require("cjson.safe").decode("{") end,
  function()
    local lru = require("resty.lrucache").new(2) lru:set(1, 1) lru:set(2, 2) lru:set(3, 3) return lru:get(1), lru:get(3)
  end,
  function() require "resty.core" return #require("resty.core.base").new_tab(4, 0), require "ngx" == ngx end,
}
