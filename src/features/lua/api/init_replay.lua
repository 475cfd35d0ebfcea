-- Gives every run of init_by_lua the seeds and the random bytes that the first run had. See init_replay.hpp.
local native = ...
local seed, time, clock, open = math.randomseed, os.time, os.clock, io.open
local RANDOM_DEVICES = { ["/dev/random"] = true, ["/dev/urandom"] = true }

local function is_in_init() return select(2, pcall(native.phase)) == "init" end

function math.randomseed(number)
  if number == nil then return seed() end
  return seed(native.same_as_first_run(number))
end

function os.time(date) return date and time(date) or not date and native.same_as_first_run(time()) or nil end
function os.clock() return native.same_as_first_run(clock()) end

-- A script may keep the device open, and must then get bytes of its own in each worker.
function io.open(path, ...)
  if not RANDOM_DEVICES[path] or not is_in_init() then return open(path, ...) end
  local device = assert(open(path, ...))
  local function read(_, size, ...)
    if type(size) == "number" and is_in_init() then return native.random_bytes(size) end
    return device:read(size, ...)
  end
  return setmetatable({ read = read }, {
    __index = function(_, method) return function(_, ...) return device[method](device, ...) end end,
  })
end
