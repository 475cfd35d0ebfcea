local native = ...
local SERVER_NAME, SUPPORTED_VERSIONS = 0, 43
local VERSION_NAMES = { [0x0002] = "SSLv2", [0x0300] = "SSLv3", [0x0301] = "TLSv1", [0x0302] = "TLSv1.1",
  [0x0303] = "TLSv1.2", [0x0304] = "TLSv1.3" }

local hello = {
  version = "0.1.25", get_client_hello_ext = native.hello_extension,
  get_client_hello_ext_present = native.hello_extension_types,
}

-- Lists the two-byte numbers from a position on. Those of RFC 8701 mean nothing, and are left out.
local function numbers_in(bytes, from)
  local numbers = {}
  for at = from, #bytes - 1, 2 do
    local high, low = bytes:byte(at, at + 1)
    if high ~= low or low % 16 ~= 10 then numbers[#numbers + 1] = high * 256 + low end
  end
  return numbers
end

function hello.get_client_hello_ciphers() return numbers_in(native.hello_ciphers(), 1) end

-- The name follows the list's length, its own type and its own length.
function hello.get_client_hello_server_name()
  local extension = native.hello_extension(SERVER_NAME)
  return extension and extension:sub(6)
end

function hello.get_supported_versions()
  local extension = native.hello_extension(SUPPORTED_VERSIONS)
  if not extension then return nil end
  local names = {}
  for _, number in ipairs(numbers_in(extension, 2)) do names[#names + 1] = VERSION_NAMES[number] end
  return names
end

function hello.set_protocols(names)
  local allowed = {}
  for _, name in ipairs(names) do allowed[name] = true end
  return native.hello_set_protocols(allowed["TLSv1.2"], allowed["TLSv1.3"])
end

return hello
