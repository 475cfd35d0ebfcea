-- ngx.shared.
local native, ngx = ...
local ALWAYS, IF_ABSENT, IF_PRESENT = 0, 1, 2
local MAX_KEY_LENGTH, DEFAULT_MAX_KEYS = 65535, 1024
local STORABLE = { string = true, number = true, boolean = true, ["nil"] = true }
local methods = {}

local function dict_of(self)
  local dict = type(self) == "table" and self[1]
  if type(dict) ~= "userdata" then error('bad "zone" argument', 3) end
  return dict
end

local function keyed(method)
  return function(self, key, ...)
    local dict = dict_of(self)
    if key == nil then return nil, "nil key" end
    if type(key) ~= "string" then key = tostring(key) end
    if key == "" then return nil, "empty key" end
    if #key > MAX_KEY_LENGTH then return nil, "key too long" end
    return method(dict, key, ...)
  end
end

local function value_or_error(value, err)
  if err then return nil, err end
  return value
end

methods.get = keyed(function(dict, key)
  local value, err, _, flags = native.dict_get(dict, key, false)
  if flags ~= 0 then return value, flags end
  return value_or_error(value, err)
end)

methods.get_stale = keyed(function(dict, key)
  local value, err, _, flags, is_stale = native.dict_get(dict, key, true)
  if value == nil then return value_or_error(nil, err) end
  return value, flags ~= 0 and flags or nil, is_stale
end)

local function make_setter(condition, may_evict)
  return keyed(function(dict, key, value, seconds, flags)
    seconds = seconds or 0
    if seconds < 0 then error('bad "exptime" argument', 2) end
    if not STORABLE[type(value)] then return nil, "bad value type" end
    if value == nil and condition ~= ALWAYS then return false, "attempt to add or replace nil values", false end
    local _, err, evicted = native.dict_store(dict, key, value, seconds * 1000, flags or 0, condition, may_evict)
    return not err, err, evicted
  end)
end

methods.set, methods.safe_set = make_setter(ALWAYS, true), make_setter(ALWAYS, false)
methods.add, methods.safe_add = make_setter(IF_ABSENT, true), make_setter(IF_ABSENT, false)
methods.replace = make_setter(IF_PRESENT, true)

function methods:delete(key) return methods.set(self, key, nil) end

local function number_of(value, name)
  return tonumber(value) or error("bad " .. name .. " arg: number expected, got " .. type(value), 3)
end

methods.incr = keyed(function(dict, key, amount, first, seconds)
  first = first and number_of(first, "init") or nil
  if seconds ~= nil and number_of(seconds, "init_ttl") < 0 then error('bad "init_ttl" argument', 2) end
  if seconds ~= nil and not first then error('must provide "init" when providing "init_ttl"', 2) end
  amount = number_of(amount, "value")
  local value, err, evicted = native.dict_increment(dict, key, amount, first, (seconds or 0) * 1000)
  if first and not err then return value, nil, evicted end
  return value_or_error(value, err)
end)

for side, is_front in pairs { l = true, r = false } do
  methods[side .. "push"] = keyed(function(dict, key, value)
    if type(value) ~= "string" and type(value) ~= "number" then return nil, "bad value type" end
    return value_or_error(native.dict_push(dict, key, value, is_front))
  end)
  methods[side .. "pop"] = keyed(function(dict, key) return value_or_error(native.dict_pop(dict, key, is_front)) end)
end

methods.llen = keyed(function(dict, key) return value_or_error(native.dict_length(dict, key)) end)
methods.ttl = keyed(native.dict_ttl)

methods.expire = keyed(function(dict, key, seconds)
  if not seconds then error('bad "exptime" argument', 2) end
  if native.dict_set_ttl(dict, key, seconds * 1000) then return true end
  return nil, "not found"
end)

function methods:flush_all() native.dict_expire_all(dict_of(self)) end
function methods:flush_expired(limit) return native.dict_drop_expired(dict_of(self), limit or 0) end
function methods:get_keys(limit) return native.dict_keys(dict_of(self), limit or DEFAULT_MAX_KEYS) end
function methods:capacity() return native.dict_capacity(dict_of(self)) end
function methods:free_space() return native.dict_free_space(dict_of(self)) end

methods.__index = methods
ngx.shared = {}
for name, dict in pairs(native.dicts) do ngx.shared[name] = setmetatable({ dict }, methods) end
