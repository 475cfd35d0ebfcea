-- Gives a cjson that is not OpenResty's, such as Debian's, the additions that OpenResty's has.
local native = ...
local array_mt, empty_array_mt = {}, {}
local encode_json = native.encode_json

-- These are the positions of the options that native.encode_json reads.
local MAX_DEPTH, PRECISION, INVALID_NUMBERS, SPARSE, EMPTY_IS_OBJECT, ESCAPES_SLASH, SKIPS = 1, 2, 3, 4, 7, 8, 9
local MARKS_ARRAYS = 10
local NUMBERS = { [false] = 0, off = 0, [true] = 1, on = 1, null = 2 }

-- The decoder makes the same table of [] and {}, so each empty array is first given this as its only element.
local FILLER = "\1empty array\1"
local FILLED_ARRAY = '["\\u0001empty array\\u0001"]'

local function fill_empty_arrays(text)
  local is_in_string, skips_to = false, 0
  return (text:gsub('()(["\\[])(%s*%]?)', function(at, byte, rest)
    if at < skips_to then return end
    if byte == "\\" then skips_to = at + 2 end
    if byte == '"' then is_in_string = not is_in_string end
    if byte == "[" and not is_in_string and rest:sub(-1) == "]" then return FILLED_ARRAY end
  end))
end

local function mark_arrays(value)
  if type(value) ~= "table" then return value end
  if value[1] ~= nil then setmetatable(value, array_mt) end
  if value[1] == FILLER then value[1] = nil end
  for _, each in pairs(value) do mark_arrays(each) end
  return value
end

local function extend(cjson, is_safe)
  if type(cjson) ~= "table" or cjson.empty_array or not cjson.encode_sparse_array then return cjson end
  local options, decode, new = { 1000, 14, 0, 0, 2, 10, 1, 1, 0, 0 }, cjson.decode, cjson.new
  cjson.empty_array, cjson.array_mt, cjson.empty_array_mt = native.empty_array, array_mt, empty_array_mt

  -- The original functions check these settings, and return their current values.
  for name, first in pairs { encode_max_depth = MAX_DEPTH, encode_invalid_numbers = INVALID_NUMBERS,
    encode_sparse_array = SPARSE } do
    local configure = cjson[name]
    cjson[name] = function(...)
      local values = { configure(...) }
      for i, value in ipairs(values) do options[first + i - 1] = NUMBERS[value] or value end
      return unpack(values)
    end
  end

  for name, position in pairs { encode_empty_table_as_object = EMPTY_IS_OBJECT,
    encode_escape_forward_slash = ESCAPES_SLASH, encode_skip_unsupported_value_types = SKIPS,
    decode_array_with_array_mt = MARKS_ARRAYS } do
    cjson[name] = function(value)
      if value ~= nil then options[position] = NUMBERS[value] or error("invalid option '" .. value .. "'", 2) end
      return options[position] == 1
    end
  end

  function cjson.encode_number_precision(digits)
    if digits and (digits < 1 or digits > 16) then error("expected integer between 1 and 16", 2) end
    options[PRECISION] = digits or options[PRECISION]
    return options[PRECISION]
  end

  function cjson.encode(value)
    local text, failure = encode_json(value, options, array_mt, empty_array_mt)
    if text then return text end
    if is_safe then return nil, failure end
    error(failure, 2)
  end

  function cjson.decode(...)
    if options[MARKS_ARRAYS] == 0 then return decode(...) end
    local value, failure = decode(...)
    if failure then return value, failure end
    return mark_arrays(decode(fill_empty_arrays(tostring(...))))
  end

  function cjson.new() return extend(new(), is_safe) end
  return cjson
end

local function search(name)
  if name ~= "cjson" and name ~= "cjson.safe" then return nil end
  for _, other in ipairs(package.loaders) do
    local load_module = other ~= search and other(name)
    if type(load_module) == "function" then
      return function() return extend(load_module(name), name == "cjson.safe") end
    end
  end
end

table.insert(package.loaders, 2, search)
