#include "features/lua/native.hpp"
#include "features/lua/socket.hpp"

// Each function but the first takes a socket.
namespace sluice::features::lua {
namespace {

using Handle = std::shared_ptr<Socket>;

struct Call {
  Call(lua_State* state, bool reads, bool writes)
      : run(run_in(state, waiting_phases)),
        socket(*object_at<Handle>(state, 1)),
        obstacle(socket.obstacle(reads, writes)) {
    if (socket.is_foreign_to(run.context)) throw std::runtime_error{"bad request"};
  }

  Run& run;
  Socket& socket;
  std::string_view obstacle;
};

std::optional<std::size_t> count_at(lua_State* state, int index) {
  return lua_isnoneornil(state, index) ? std::nullopt : std::optional<std::size_t>{integer_at(state, index)};
}

int make_socket(lua_State* state) {
  run_in(state, waiting_phases);
  push_object<Handle>(state, std::make_shared<Socket>());
  return 1;
}

// Takes the address, the pool's name, and perhaps its size and backlog.
int connect(lua_State* state) {
  const Call call{state, true, true};
  if (!call.obstacle.empty() && call.obstacle != "closed") return give(state, nil, call.obstacle);
  std::optional<HostPort> server = HostPort::parse(text_at(state, 2), 0);
  if (!server) return give(state, nil, fmt::format("failed to parse host name \"{}\"", text_at(state, 2)));
  Socket::Destination destination{std::move(*server), std::string{text_at(state, 3)}, count_at(state, 4),
                                  count_at(state, 5)};
  return wait_on(state, call.run, [&](Thread& thread) { return call.socket.connect(thread, std::move(destination)); });
}

// Takes the server's name, and whether to verify.
int shake_hands(lua_State* state) {
  const Call call{state, true, true};
  if (!call.obstacle.empty()) return give(state, nil, call.obstacle);
  const TlsContext tls = call.run.site.tls->context(lua_toboolean(state, 3) != 0);
  const std::string name{text_at(state, 2)};
  return wait_on(state, call.run, [&](Thread& thread) { return call.socket.shake_hands(thread, tls, name); });
}

int send(lua_State* state) {
  const Call call{state, false, true};
  if (!call.obstacle.empty()) return give(state, nil, call.obstacle);
  std::string data;
  try {
    append_value(data, state, 2, true);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error{fmt::format("bad argument #1 to 'send' ({})", error.what())};
  }
  return wait_on(state, call.run, [&](Thread& thread) { return call.socket.send(thread, std::move(data)); });
}

// Takes an InputCut's kind and size, and for `until` the mark and whether to give it.
int receive(lua_State* state) {
  const Call call{state, true, false};
  if (!call.obstacle.empty()) return give(state, nil, call.obstacle);
  InputCut cut{static_cast<InputCut::Kind>(integer_at(state, 2)), count_at(state, 3).value_or(0)};
  if (cut.kind == InputCut::Kind::until) {
    cut.mark = text_at(state, 4);
    cut.gives_mark = lua_toboolean(state, 5) != 0;
  }
  if (const int count = call.socket.receive_at_once(state, cut); count > 0) return count;
  return wait_on(state, call.run, [&](Thread& thread) { return call.socket.receive(thread, std::move(cut)); });
}

int close(lua_State* state) {
  const Call call{state, true, true};
  if (call.obstacle.empty() || call.obstacle == "closed") call.socket.close();
  return call.obstacle.empty() ? give(state, 1) : give(state, nil, call.obstacle);
}

// Takes the idle timeout and the pool's size, or nils.
int keep_alive(lua_State* state) {
  const Call call{state, true, true};
  if (!call.obstacle.empty()) return give(state, nil, call.obstacle);
  const Link& link = *call.socket.link();
  if (!link.can_read || !link.can_write) return give(state, nil, "closed");
  if (!link.input.empty()) return give(state, nil, "unread data in buffer");
  const Site& site = call.run.site;
  call.socket.keep_alive(lua_isnil(state, 2) ? site.keepalive_timeout : milliseconds_at(state, 2),
                         count_at(state, 3).value_or(site.pool_size));
  return give(state, 1);
}

int count_reuses(lua_State* state) {
  const Socket& socket = *object_at<Handle>(state, 1);
  const Link* link = socket.link();
  return link && (link->can_read || link->can_write) ? give(state, link->reuses) : give(state, nil, "closed");
}

int set_timeouts(lua_State* state) {
  Socket& socket = *object_at<Handle>(state, 1);
  socket.connect_timeout = milliseconds_at(state, 2);
  socket.send_timeout = milliseconds_at(state, 3);
  socket.read_timeout = milliseconds_at(state, 4);
  return 0;
}

}  // namespace

void open_sockets(lua_State* state) {
  offer(state, {{"socket", make_socket},
                {"socket_connect", connect},
                {"socket_shake_hands", shake_hands},
                {"socket_send", send},
                {"socket_receive", receive},
                {"socket_close", close},
                {"socket_keep_alive", keep_alive},
                {"socket_reuses", count_reuses},
                {"socket_set_timeouts", set_timeouts}});
}

}  // namespace sluice::features::lua
