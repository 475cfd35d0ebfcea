-- ngx.req for a request's head, ngx.var, ngx.arg and ngx.exec.
local native, ngx = ...
local lower, gsub, find, sub = string.lower, string.gsub, string.find, string.sub
local DEFAULT_MAX_HEADERS = 100
local SINGLE_FIELDS = { host = true, connection = true, ["user-agent"] = true, ["content-type"] = true,
  ["content-length"] = true, referer = true, range = true, authorization = true }

ngx.var = native.proxy(native.get_variable, function(_, name, value)
  if type(name) ~= "string" then error("bad variable name", 2) end
  if value ~= nil and type(value) ~= "string" then value = tostring(value) end
  native.set_variable(name, value)
end)
ngx.arg = native.proxy(native.get_argument, native.set_argument)

local req = {
  get_method = native.method,
  http_version = native.version,
  start_time = native.start_time,
  is_internal = native.is_internal,
}
ngx.req = req

function native.method_named(number)
  if type(number) ~= "number" then error("bad method number", 3) end
  return native.methods[number] or error("unsupported HTTP method: " .. number, 3)
end

function req.set_method(number) native.set_method(native.method_named(number)) end

function req.get_uri_args(limit, into)
  if into then require("table.clear")(into) end
  return native.decode_arguments(native.args(), limit, into or {})
end

function native.query_of(arguments)
  local kind = type(arguments)
  if kind == "table" then return ngx.encode_args(arguments) end
  if kind == "string" or kind == "number" then return tostring(arguments) end
  error("string, number, or table expected, but got " .. kind, 3)
end

function req.set_uri_args(arguments)
  native.set_args((gsub(native.query_of(arguments), "[%c ]", native.escape_uri)))
end

function req.set_uri(uri, jumps, is_binary)
  native.check_text(uri, "set_uri")
  if uri == "" then error("attempt to use zero-length uri", 2) end
  local unsafe = not is_binary and string.match(uri, "[%z\1-\8\10-\31\127]")
  if unsafe then
    error(("unsafe byte \"0x%02x\" in uri (maybe you want to set the 'binary' argument?)")
      :format(unsafe:byte()), 2)
  end
  native.set_uri(uri, jumps)
end

-- Returns the decoded path of "/path?query", and the query with `more` appended.
function native.split_target(target, more)
  local mark = find(target, "?", 1, true) or #target + 1
  local path = native.unescape((gsub(sub(target, 1, mark - 1), "+", "%%2B")))
  if path == "" or find(path, "%z") or find("/" .. path .. "/", "/../", 1, true) then error("unsafe uri", 3) end
  local query, added = sub(target, mark + 1), more ~= nil and native.query_of(more) or ""
  return path, query .. (query ~= "" and added ~= "" and "&" or "") .. added
end

function ngx.exec(target, arguments)
  native.check_text(target, "exec")
  if target == "" then error("The uri argument is empty", 2) end
  if native.is_answering() then error("attempt to call ngx.exec after sending out response headers", 2) end
  native.exec(native.split_target(target, arguments))
end

local case_insensitive = {
  __index = function(fields, name)
    if type(name) == "string" then return rawget(fields, (gsub(lower(name), "_", "-"))) end
  end,
}

-- Builds a table of headers from an array of alternating names and values.
function native.field_table(list, limit, is_raw)
  limit = limit or DEFAULT_MAX_HEADERS
  local fields, truncated = {}, limit > 0 and #list > 2 * limit
  for at = 1, truncated and 2 * limit or #list, 2 do
    native.add_value(fields, is_raw and list[at] or lower(list[at]), list[at + 1])
  end
  if not is_raw then setmetatable(fields, case_insensitive) end
  if truncated then return fields, "truncated" end
  return fields
end

function req.get_headers(limit, is_raw) return native.field_table(native.request_fields(), limit, is_raw) end

function req.raw_header(without_line)
  local list, lines = native.outermost_request_fields(), { not without_line and native.request_line() or nil }
  for at = 1, #list, 2 do lines[#lines + 1] = list[at] .. ": " .. list[at + 1] end
  lines[#lines + 1] = "\r\n"
  return table.concat(lines, "\r\n")
end

-- Returns a header's escaped values: none for nil, and only the last if the header allows a single value.
function native.field_values(value, is_single)
  if value == nil then return end
  if type(value) ~= "table" then return native.escape_field_value(tostring(value)) end
  local values = {}
  for i = is_single and math.max(#value, 1) or 1, #value do
    values[#values + 1] = native.escape_field_value(tostring(value[i]))
  end
  return unpack(values)
end

local function set_field(name, value, replaces)
  if name == nil then error("bad 'name' argument: string expected, got nil", 3) end
  name = tostring(name)
  if value == "" then value = nil end
  local is_single = SINGLE_FIELDS[lower(name)]
  native.set_request_field(native.escape_field_name(name), replaces or is_single, native.field_values(value, is_single))
end

function req.set_header(name, value) set_field(name, value, true) end
function req.clear_header(name) set_field(name, nil, true) end

package.loaded["ngx.req"] = {
  add_header = function(name, value)
    if value == nil then error("bad 'value' argument: string or table expected, got nil", 2) end
    set_field(name, value, false)
  end,
}
