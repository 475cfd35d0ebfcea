// The bindings of ngx.balancer and ngx.upstream.
#include "features/lua/binding.hpp"
#include "sluice/upstream/balancer.hpp"

namespace sluice::features::lua {
namespace {

upstream::Balancing& balancing_of(lua_State* state) { return *require_phase(state, {Phase::balancer}).balancing; }

// Takes the address and the name for TLS.
int set_server(lua_State* state) {
  upstream::Balancing& balancing = balancing_of(state);
  const std::optional<HostPort> server = HostPort::parse(text_at(state, 1), 80);
  if (!server) return push_all(state, nil, "invalid address");
  balancing.server = server;
  balancing.tls_name = text_at(state, 2);
  return push_all(state, true);
}

int set_local_address(lua_State* state) {
  const std::optional<Endpoint> local = balancing_of(state).local_address = parse_endpoint(text_at(state, 1));
  return local ? push_all(state, true) : push_all(state, nil, "invalid address");
}

int set_more_tries(lua_State* state) {
  upstream::Balancing& balancing = balancing_of(state);
  balancing.more_tries = std::max<std::int64_t>(integer_at(state, 1), 0);
  return balancing.more_tries > balancing.most_more_tries ? push_all(state, true, "reduced tries due to limit")
                                                          : push_all(state, true);
}

int last_failure(lua_State* state) {
  const upstream::Balancing& balancing = balancing_of(state);
  if (balancing.last_status == 0) return push_all(state, nil);
  return push_all(state, balancing.has_last_failed ? "failed" : "next", balancing.last_status);
}

int set_timeouts(lua_State* state) {
  upstream::Balancing& balancing = balancing_of(state);
  int index = 0;
  for (std::optional<Duration>* timeout :
       {&balancing.connect_timeout, &balancing.send_timeout, &balancing.read_timeout}) {
    if (!lua_isnil(state, ++index)) *timeout = milliseconds_at(state, index);
  }
  return push_all(state, true);
}

// Returns a table of upstreams by name, each with a list of its servers. With a name, only that upstream has a list.
int list_upstreams(lua_State* state) {
  const std::string_view wanted = text_at(state, 1);
  lua_newtable(state);
  for (const auto& [name, upstream] : Vm::of(state).config().upstreams) {
    lua_newtable(state);
    int count = 0;
    for (const auto& server : name == wanted ? upstream->list() : std::vector<upstream::ServerList::Server>{}) {
      lua_newtable(state);
      set_field(state, "name", server.address);
      set_field(state, "weight", server.weight);
      set_field(state, "max_fails", server.max_fails);
      set_field(state, "fail_timeout", std::chrono::duration<double>{server.fail_timeout}.count());
      set_field(state, "fails", server.failures);
      set_field(state, "conns", server.active_requests);
      if (server.is_backup) set_field(state, "backup", true);
      if (server.is_down) set_field(state, "down", true);
      lua_rawseti(state, -2, ++count);
    }
    lua_setfield(state, -2, name.c_str());
  }
  return 1;
}

int set_down(lua_State* state) {
  Vm::of(state)
      .config()
      .upstreams.at(std::string{text_at(state, 1)})
      ->set_down(integer_at(state, 2), lua_toboolean(state, 3) != 0);
  return 0;
}

}  // namespace

void open_upstreams(lua_State* state) {
  register_functions(state, {{"balancer_set_server", set_server},
                             {"balancer_set_local_address", set_local_address},
                             {"balancer_set_more_tries", set_more_tries},
                             {"balancer_last_failure", last_failure},
                             {"balancer_set_timeouts", set_timeouts},
                             {"upstreams", list_upstreams},
                             {"upstream_set_down", set_down}});
}

}  // namespace sluice::features::lua
