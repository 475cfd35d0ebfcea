-- Escaping, query strings, Base64 and digests.
local native, ngx = ...
local find, sub, concat = string.find, string.sub, table.concat
local escape, unescape = native.escape_argument, native.unescape
local DEFAULT_MAX_ARGS = 100

local function text_of(value)
  return type(value) == "string" and value or value == nil and "" or tostring(value)
end

function ngx.md5_bin(value) return native.md5(text_of(value)) end
function ngx.md5(value) return native.to_hex(native.md5(text_of(value))) end
function ngx.sha1_bin(value) return native.sha1(text_of(value)) end
function ngx.unescape_uri(value) return unescape(text_of(value)) end
ngx.hmac_sha1, ngx.crc32_short, ngx.crc32_long = native.hmac_sha1, native.crc32, native.crc32

function ngx.escape_uri(value, kind)
  if kind == nil or kind == 2 then return escape(text_of(value)) end
  if type(kind) ~= "number" then error('"type" is not a number', 2) end
  if kind ~= 0 then error('"type" must be 0 or 2', 2) end
  return native.escape_uri(text_of(value))
end

function ngx.encode_base64(value, no_padding)
  if no_padding and no_padding ~= true then error("bad no_padding: boolean expected, got " .. type(no_padding), 2) end
  local text = native.to_base64(text_of(value))
  return no_padding and sub(text, 1, (find(text, "=", -2, true) or 0) - 1) or text
end

-- Padding is optional, and any text after the padding is ignored.
local function from_base64(text)
  text = sub(text, 1, (find(text, "=", 1, true) or 0) - 1)
  if #text % 4 == 1 or find(text, "[^%w+/]") then return nil end
  return native.from_base64(text .. ("="):rep(-#text % 4))
end

function ngx.decode_base64(text)
  if type(text) ~= "string" then error("string argument only", 2) end
  return from_base64(text)
end

package.loaded["ngx.base64"] = {
  encode_base64url = function(bytes)
    if type(bytes) ~= "string" then return nil, "must provide a string" end
    return (ngx.encode_base64(bytes, true):gsub("[+/]", { ["+"] = "-", ["/"] = "_" }))
  end,
  decode_base64url = function(text)
    if type(text) ~= "string" then return nil, "must provide a string" end
    local bytes = from_base64((text:gsub("[-_+/]", { ["-"] = "+", _ = "/", ["+"] = "!", ["/"] = "!" })))
    if bytes then return bytes end
    return nil, "invalid input"
  end,
}

local SQL_ESCAPES = { ["\0"] = "\\0", ["\b"] = "\\b", ["\n"] = "\\n", ["\r"] = "\\r", ["\t"] = "\\t", ["\26"] = "\\Z",
  ["\\"] = "\\\\", ["'"] = "\\'", ['"'] = '\\"' }

function ngx.quote_sql_str(text)
  native.check_text(text, "quote_sql_str")
  return "'" .. string.gsub(text, "[%z\b\n\r\t\26\\'\"]", SQL_ESCAPES) .. "'"
end

local function add_argument(parts, name, value)
  if value == true then
    parts[#parts + 1] = name
  elseif type(value) == "string" or type(value) == "number" then
    parts[#parts + 1] = name .. "=" .. escape(value)
  elseif value ~= false then
    error("attempt to use " .. type(value) .. " as query arg value", 3)
  end
end

function ngx.encode_args(arguments)
  if type(arguments) ~= "table" then
    error("bad argument #1 to 'encode_args' (table expected, got " .. type(arguments) .. ")", 2)
  end
  local parts = {}
  for name, value in next, arguments do
    if type(name) ~= "string" then error("attempt to use a non-string key in the \"args\" option table", 2) end
    if type(value) == "table" then
      for _, each in next, value do add_argument(parts, escape(name), each) end
    else
      add_argument(parts, escape(name), value)
    end
  end
  return concat(parts, "&")
end

-- Stores a value under a name. A repeated name collects its values in a list.
function native.add_value(into, name, value)
  local earlier = rawget(into, name)
  if earlier == nil then
    into[name] = value
  elseif type(earlier) == "table" then
    earlier[#earlier + 1] = value
  else
    into[name] = { earlier, value }
  end
end

function native.decode_arguments(text, limit, into)
  limit = limit or DEFAULT_MAX_ARGS
  local from, count = 1, 0
  while from <= #text do
    if count == limit and limit > 0 then return into, "truncated" end
    local stop = find(text, "&", from, true) or #text + 1
    local part = sub(text, from, stop - 1)
    local sign = find(part, "=", 1, true)
    local name = unescape(sign and sub(part, 1, sign - 1) or part)
    if name ~= "" then native.add_value(into, name, not sign or unescape(sub(part, sign + 1))) end
    from, count = stop + 1, count + 1
  end
  return into
end

function ngx.decode_args(text, limit)
  native.check_text(text, "decode_args")
  return native.decode_arguments(tostring(text), limit, {})
end
