#include "features/lua/binding.hpp"
#include "features/lua/cosocket.hpp"

// The bindings of ngx.socket.tcp. Every function except make_socket() takes a cosocket as its first argument.
namespace sluice::features::lua {
namespace {

using Handle = std::shared_ptr<Cosocket>;

struct CosocketCall {
  CosocketCall(lua_State* state, bool reads, bool writes)
      : run(require_phase(state, yieldable_phases)),
        socket(*object_at<Handle>(state, 1)),
        socket_state(socket.state_for(reads, writes)) {
    if (socket.has_other_owner(run.context)) throw std::runtime_error{"bad request"};
  }

  bool is_ready() const { return socket_state == Cosocket::State::ready; }
  bool is_busy() const { return !is_ready() && socket_state != Cosocket::State::closed; }
  std::string_view error() const {
    switch (socket_state) {
      case Cosocket::State::closed: return "closed";
      case Cosocket::State::busy_connecting: return "socket busy connecting";
      case Cosocket::State::busy_reading: return "socket busy reading";
      case Cosocket::State::busy_writing: return "socket busy writing";
      case Cosocket::State::ready: break;
    }
    return "";
  }

  ScriptRun& run;
  Cosocket& socket;
  Cosocket::State socket_state;
};

std::optional<std::size_t> count_at(lua_State* state, int index) {
  return lua_isnoneornil(state, index) ? std::nullopt : std::optional<std::size_t>{integer_at(state, index)};
}

int make_socket(lua_State* state) {
  require_phase(state, yieldable_phases);
  push_object<Handle>(state, std::make_shared<Cosocket>());
  return 1;
}

// Takes the address, the pool's name, and optionally the pool's size and backlog.
int connect(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (call.is_busy()) return push_all(state, nil, call.error());
  std::optional<HostPort> server = HostPort::parse(text_at(state, 2), 0);
  if (!server) return push_all(state, nil, fmt::format("failed to parse host name \"{}\"", text_at(state, 2)));
  Cosocket::Destination destination{std::move(*server), std::string{text_at(state, 3)}, count_at(state, 4),
                                    count_at(state, 5)};
  return await_task(state, call.run,
                    [&](LightThread& thread) { return call.socket.connect(thread, std::move(destination)); });
}

// Takes the server name, and whether to verify the certificate.
int ssl_handshake(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (!call.is_ready()) return push_all(state, nil, call.error());
  const TlsContext tls = call.run.location.tls->context(lua_toboolean(state, 3) != 0);
  const std::string name{text_at(state, 2)};
  return await_task(state, call.run, [&](LightThread& thread) { return call.socket.ssl_handshake(thread, tls, name); });
}

int send(lua_State* state) {
  const CosocketCall call{state, false, true};
  if (!call.is_ready()) return push_all(state, nil, call.error());
  std::string data;
  try {
    append_value(data, state, 2, true);
  } catch (const std::invalid_argument& error) {
    throw std::runtime_error{fmt::format("bad argument #1 to 'send' ({})", error.what())};
  }
  return await_task(state, call.run, [&](LightThread& thread) { return call.socket.send(thread, std::move(data)); });
}

// Takes the kind and size of a ReceivePattern. For `until`, also takes the delimiter and whether to include it.
int receive(lua_State* state) {
  const CosocketCall call{state, true, false};
  if (!call.is_ready()) return push_all(state, nil, call.error());
  ReceivePattern pattern{static_cast<ReceivePattern::Kind>(integer_at(state, 2)), count_at(state, 3).value_or(0)};
  if (pattern.kind == ReceivePattern::Kind::until) {
    pattern.delimiter = text_at(state, 4);
    pattern.inclusive = lua_toboolean(state, 5) != 0;
  }
  if (const int count = call.socket.receive_buffered(state, pattern); count > 0) return count;
  return await_task(state, call.run,
                    [&](LightThread& thread) { return call.socket.receive(thread, std::move(pattern)); });
}

int close(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (!call.is_busy()) call.socket.close();
  return call.is_ready() ? push_all(state, 1) : push_all(state, nil, call.error());
}

// Takes the idle timeout and the pool's size. Either may be nil.
int keep_alive(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (!call.is_ready()) return push_all(state, nil, call.error());
  const CosocketConnection& connection = *call.socket.connection();
  if (!connection.can_read || !connection.can_write) return push_all(state, nil, "closed");
  if (!connection.input.empty()) return push_all(state, nil, "unread data in buffer");
  const LocationConfig& location = call.run.location;
  call.socket.keep_alive(lua_isnil(state, 2) ? location.keepalive_timeout : milliseconds_at(state, 2),
                         count_at(state, 3).value_or(location.pool_size));
  return push_all(state, 1);
}

int count_reuses(lua_State* state) {
  const Cosocket& socket = *object_at<Handle>(state, 1);
  const CosocketConnection* connection = socket.connection();
  return connection && (connection->can_read || connection->can_write) ? push_all(state, connection->reuses)
                                                                       : push_all(state, nil, "closed");
}

int set_timeouts(lua_State* state) {
  Cosocket& socket = *object_at<Handle>(state, 1);
  socket.connect_timeout = milliseconds_at(state, 2);
  socket.send_timeout = milliseconds_at(state, 3);
  socket.read_timeout = milliseconds_at(state, 4);
  return 0;
}

}  // namespace

void open_sockets(lua_State* state) {
  register_functions(state, {{"socket", make_socket},
                             {"socket_connect", connect},
                             {"socket_ssl_handshake", ssl_handshake},
                             {"socket_send", send},
                             {"socket_receive", receive},
                             {"socket_close", close},
                             {"socket_keep_alive", keep_alive},
                             {"socket_reuses", count_reuses},
                             {"socket_set_timeouts", set_timeouts}});
}

}  // namespace sluice::features::lua
