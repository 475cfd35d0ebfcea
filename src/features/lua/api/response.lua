-- Output, ngx.header, ngx.resp, and the ways to end a request.
local native, ngx = ...
local lower, gsub = string.lower, string.gsub
local REDIRECTS = { [301] = true, [302] = true, [303] = true, [307] = true, [308] = true }
local SINGLE_FIELDS = {}
for name in ("server date content-encoding location refresh last-modified content-range accept-ranges " ..
  "www-authenticate expires etag content-length content-type"):gmatch("%S+") do
  SINGLE_FIELDS[name] = true
end

ngx.print, ngx.say, ngx.flush, ngx.eof = native.print, native.say, native.flush, native.eof
ngx.send_headers, ngx.exit = native.send_headers, native.exit

local function one_or_list(first, second, ...)
  if second then return { first, second, ... } end
  return first
end

local function set_field(name, value, replaces)
  name = tostring(name)
  local is_single = (type(value) == "table" or not replaces) and SINGLE_FIELDS[gsub(lower(name), "_", "-")]
  native.set_reply_field(native.escape_field_name(name), replaces or is_single, native.field_values(value, is_single))
end

ngx.header = native.proxy(function(_, name) return one_or_list(native.get_reply_field(tostring(name))) end,
  function(_, name, value) set_field(name, value, true) end)

ngx.resp = { get_headers = function(limit, is_raw) return native.field_table(native.reply_fields(), limit, is_raw) end }

package.loaded["ngx.resp"] = {
  add_header = function(name, value)
    if value == nil then error("invalid header value", 2) end
    set_field(name, value, false)
  end,
}

function ngx.redirect(target, status)
  native.check_text(target, "redirect")
  status = status == nil and 302 or tonumber(status)
  if not REDIRECTS[status] then
    error("only ngx.HTTP_MOVED_TEMPORARILY, ngx.HTTP_MOVED_PERMANENTLY, ngx.HTTP_PERMANENT_REDIRECT, " ..
      "ngx.HTTP_SEE_OTHER, and ngx.HTTP_TEMPORARY_REDIRECT are allowed", 2)
  end
  if native.is_answering() then error("attempt to call ngx.redirect after sending out the headers", 2) end
  if native.escape_field_value(target) ~= tostring(target) then error("unsafe byte in redirect uri", 2) end
  native.set_reply_field("Location", true, target)
  native.exit(status)
end
