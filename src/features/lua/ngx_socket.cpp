#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "features/lua/certificate_chain.hpp"
#include "features/lua/cosocket_call.hpp"

// The bindings of ngx.socket.tcp. Every function except make_socket() takes a cosocket as its first argument.
namespace sluice::features::lua {
namespace {

struct SocketOption {
  std::string_view name;
  int level;
  int number;
};

constexpr SocketOption socket_options[] = {{"keepalive", SOL_SOCKET, SO_KEEPALIVE},
                                           {"reuseaddr", SOL_SOCKET, SO_REUSEADDR},
                                           {"tcp-nodelay", IPPROTO_TCP, TCP_NODELAY},
                                           {"sndbuf", SOL_SOCKET, SO_SNDBUF},
                                           {"rcvbuf", SOL_SOCKET, SO_RCVBUF}};

int make_socket(lua_State* state) {
  require_phase(state, yieldable_phases);
  push_object<CosocketHandle>(state, std::make_shared<Cosocket>());
  return 1;
}

int connect(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (call.is_busy()) return push_all(state, nil, call.error());
  std::optional<Cosocket::Destination> destination = destination_at(state);
  if (!destination) return refuse_address(state);
  return await_task(state, call.run,
                    [&](LightThread& thread) { return call.socket.connect(thread, std::move(*destination)); });
}

// Takes the server name, and whether to verify the certificate.
int ssl_handshake(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (!call.is_ready() || !call.socket.connection()) return push_all(state, nil, call.error());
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
  const bool is_datagram = pattern.kind == ReceivePattern::Kind::datagram;
  if (const int count = is_datagram ? 0 : call.socket.receive_buffered(state, pattern); count > 0) return count;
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
  const std::shared_ptr<CosocketConnection> connection = call.socket.connection();
  if (!connection || !connection->can_read || !connection->can_write) return push_all(state, nil, "closed");
  if (!connection->input().empty()) return push_all(state, nil, "unread data in buffer");
  if (connection->sql && connection->sql->has_unread_results())
    return push_all(state, nil, "cannot be reused in the current connection state: 2");
  const LocationConfig& location = call.run.location;
  call.socket.keep_alive(lua_isnil(state, 2) ? location.keepalive_timeout : milliseconds_at(state, 2),
                         count_at(state, 3).value_or(location.pool_size));
  return push_all(state, 1);
}

int count_reuses(lua_State* state) {
  const Cosocket& socket = *object_at<CosocketHandle>(state, 1);
  const std::shared_ptr<CosocketConnection> connection = socket.connection();
  return connection && (connection->can_read || connection->can_write) ? push_all(state, connection->reuses)
                                                                       : push_all(state, nil, "closed");
}

int set_timeouts(lua_State* state) {
  object_at<CosocketHandle>(state, 1)->timeouts = {milliseconds_at(state, 2), milliseconds_at(state, 3),
                                                   milliseconds_at(state, 4)};
  return 0;
}

int bind(lua_State* state) {
  const std::optional<Endpoint> local = parse_endpoint(text_at(state, 2));
  if (!local) return push_all(state, nil, "bad address");
  object_at<CosocketHandle>(state, 1)->local_address = {*local};
  return push_all(state, 1);
}

// Takes the chain and the key, or nil for both.
int set_client_certificate(lua_State* state) {
  std::optional<TlsIdentity>& identity = object_at<CosocketHandle>(state, 1)->client_certificate;
  identity.reset();
  if (lua_isnil(state, 2)) return push_all(state, true);
  const ErrorQueueGuard guard;
  TlsIdentity given{certificates_of(pointer_at<CertificateStack>(state, 2)), share_key(pointer_at<EVP_PKEY>(state, 3))};
  if (given.chain.empty() || X509_check_private_key(given.chain[0].get(), given.key.get()) != 1)
    return push_all(state, nil, "the key is not the certificate's");
  identity = std::move(given);
  return push_all(state, true);
}

// Returns -1 unless the cosocket has a TCP connection.
int descriptor_of(lua_State* state) {
  const std::shared_ptr<CosocketConnection> connection = object_at<CosocketHandle>(state, 1)->connection();
  return connection ? connection->stream().descriptor() : -1;
}

// Takes the option's name, and a value to set it to, if any. Returns the option's value.
int access_option(lua_State* state) {
  const std::string_view name = text_at(state, 2);
  const SocketOption* option = std::ranges::find(socket_options, name, &SocketOption::name);
  if (option == std::end(socket_options)) return push_all(state, nil, fmt::format("unsupported option {}", name));
  const int descriptor = descriptor_of(state);
  if (descriptor < 0) return push_all(state, nil, "closed");
  int value = lua_isnoneornil(state, 3) ? 0 : static_cast<int>(integer_at(state, 3));
  socklen_t size = sizeof value;
  const int result = lua_isnoneornil(state, 3) ? ::getsockopt(descriptor, option->level, option->number, &value, &size)
                                               : ::setsockopt(descriptor, option->level, option->number, &value, size);
  return result == 0 ? push_all(state, value)
                     : push_all(state, nil, lower_case(std::generic_category().message(errno)));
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
                             {"socket_set_timeouts", set_timeouts},
                             {"socket_bind", bind},
                             {"socket_set_client_certificate", set_client_certificate},
                             {"socket_option", access_option},
                             {"socket_descriptor", [](lua_State* s) { return push_all(s, descriptor_of(s)); }}});
}

}  // namespace sluice::features::lua
