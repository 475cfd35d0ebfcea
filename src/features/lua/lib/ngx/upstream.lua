local native, ngx = ...
local NOT_FOUND = "upstream not found"

local upstream = {}

function upstream.get_upstreams()
  local names = {}
  for name in pairs(native.upstreams("")) do names[#names + 1] = name end
  table.sort(names)
  return names
end

function upstream.get_servers(name)
  local servers = native.upstreams(name)[name]
  if not servers then return nil, NOT_FOUND end
  for _, server in ipairs(servers) do server.addr, server.fails, server.conns = server.name, nil, nil end
  return servers
end

-- Also returns each peer's position among all of the upstream's servers.
local function peers_of(name, wants_backups)
  local servers = native.upstreams(name)[name]
  if not servers then return nil, NOT_FOUND end
  local peers, positions = {}, {}
  for position, peer in ipairs(servers) do
    if (not peer.backup) == (not wants_backups) then
      peer.id, peer.backup, peer.current_weight, peer.effective_weight = #peers, nil, 0, peer.weight
      peers[#peers + 1], positions[peer.id] = peer, position - 1
    end
  end
  return peers, nil, positions
end

local function without_positions(peers, failure) return peers, failure end
function upstream.get_primary_peers(name) return without_positions(peers_of(name, false)) end
function upstream.get_backup_peers(name) return without_positions(peers_of(name, true)) end

function upstream.set_peer_down(name, is_backup, id, is_down)
  local peers, failure, positions = peers_of(name, is_backup)
  if not peers then return nil, failure end
  if not positions[id] then return nil, #peers == 0 and "no backup peers" or "bad peer id" end
  native.upstream_set_down(name, positions[id], is_down)
  return true
end

function upstream.current_upstream_name() return ngx.var.upstream_addr and ngx.var.proxy_host or nil end

return upstream
