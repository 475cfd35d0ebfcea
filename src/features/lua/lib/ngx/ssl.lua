local native = ...
local ffi = require "ffi"
local VERSION_NAMES = { [0x0300] = "SSLv3", [0x0301] = "TLSv1", [0x0302] = "TLSv1.1", [0x0303] = "TLSv1.2",
  [0x0304] = "TLSv1.3" }

local ssl = {
  version = "0.1.25",
  SSL3_VERSION = 0x0300, TLS1_VERSION = 0x0301, TLS1_1_VERSION = 0x0302, TLS1_2_VERSION = 0x0303,
  TLS1_3_VERSION = 0x0304,
  clear_certs = native.tls_clear_certificates, cert_pem_to_der = native.chain_pem_to_der,
  server_name = native.tls_server_name, get_tls1_version = native.tls_version,
}

local function pointer(value) return value ~= nil and ffi.cast("void *", value) or nil end

-- Returns a function that calls `second` with what `first` gives, unless `first` has failed.
local function chain(first, second)
  return function(...)
    local value, failure = first(...)
    if not value then return nil, failure end
    return second(value)
  end
end

function ssl.priv_key_pem_to_der(pem, pass_phrase) return native.key_pem_to_der(pem, pass_phrase or "") end
function ssl.set_cert(certificates) return native.tls_set_chain(pointer(certificates)) end
function ssl.set_priv_key(key) return native.tls_set_key(pointer(key)) end

ssl.parse_der_cert = chain(native.parse_chain, function(made) return ffi.gc(pointer(made), native.free_chain) end)
ssl.parse_der_priv_key = chain(native.parse_key, function(made) return ffi.gc(pointer(made), native.free_key) end)
ssl.parse_pem_cert = chain(ssl.cert_pem_to_der, ssl.parse_der_cert)
ssl.parse_pem_priv_key = chain(ssl.priv_key_pem_to_der, ssl.parse_der_priv_key)
ssl.set_der_cert = chain(ssl.parse_der_cert, ssl.set_cert)
ssl.set_der_priv_key = chain(ssl.parse_der_priv_key, ssl.set_priv_key)
ssl.get_tls1_version_str = chain(native.tls_version, function(number) return VERSION_NAMES[number] end)
ssl.get_req_ssl_pointer = chain(native.tls_pointer, pointer)

function ssl.verify_client(advertised, depth, trusted)
  return native.tls_verify_client(pointer(advertised), depth, pointer(trusted))
end

local function address_and_family(address, family) return address, family end
function ssl.raw_server_addr() return address_and_family(native.server_endpoint()) end
function ssl.raw_client_addr() return address_and_family(native.client_endpoint()) end

function ssl.server_port()
  local port = select(3, native.server_endpoint())
  if port then return port end
  return nil, "unix domain has no port"
end

return ssl
