// The bindings behind resty.mysql. A session lives in a cosocket, which gives it pools and timeouts.
#include "features/lua/cosocket_call.hpp"
#include "sluice/pipeline/trace.hpp"

namespace sluice::features::lua {
namespace {

int push_error(lua_State* state, const SqlError& error, std::string_view doing) {
  if (error.code == 0) return push_all(state, nil, fmt::format("failed to {}: {}", doing, error.message));
  return push_all(state, nil, error.message, error.code, error.state);
}

Task<int> open_session(LightThread& thread, CosocketConnection& connection, SqlLogin login) {
  const ScriptRun& run = thread.run;
  // With TLS, the library needs the name to check the certificate.
  if (!login.tls && !login.server.endpoint()) {
    const Resolved resolved = co_await resolve(run.vm().loop(), login.server.host, run.location.resolver);
    if (resolved.addresses.empty()) co_return push_error(thread.results, {resolved.failure}, "connect");
    const auto ipv4 = std::ranges::find(resolved.addresses, IpAddress::Family::v4, &IpAddress::family);
    login.server.host = (ipv4 == resolved.addresses.end() ? resolved.addresses[0] : *ipv4).text();
  }
  SqlConnected connected = co_await run.vm().config().connect_to_sql(run.vm().loop(), login);
  connection.sql = std::move(connected.session);
  co_return connection.sql ? 0 : push_error(thread.results, connected.error, "connect");
}

// After the destination, this takes the user, the password, the database, the character set, and whether to use and to
// verify TLS.
int connect(lua_State* state) {
  const CosocketCall call{state, true, true};
  if (call.is_busy()) return push_all(state, nil, call.error());
  std::optional<Cosocket::Destination> destination = destination_at(state);
  if (!destination) return refuse_address(state);
  const auto text = [state](int index) { return std::string{text_at(state, index)}; };
  SqlLogin login{destination->server,          text(6), text(7), text(8), text(9), lua_toboolean(state, 10) != 0,
                 lua_toboolean(state, 11) != 0};
  const TlsSettings& tls = call.run.location.tls->settings();
  if (login.tls_verify && !tls.trusted.empty()) login.tls_trusted_certificate = tls.trusted[0];
  if (!tls.certificates.empty()) {
    login.tls_certificate = tls.certificates[0].chain;
    login.tls_certificate_key = tls.certificates[0].key;
  }
  // The prefix keeps sessions and TCP connections in separate pools.
  destination->pool.insert(0, "\0sql", 4);
  destination->open = [login](LightThread& thread, CosocketConnection& connection, Duration timeout) mutable {
    login.timeout = timeout;
    return open_session(thread, connection, login);
  };
  return await_task(state, call.run,
                    [&](LightThread& thread) { return call.socket.connect(thread, std::move(*destination)); });
}

// Returns null unless the cosocket has an open session.
SqlSession* session_of(const Cosocket& socket) {
  return socket.connection() ? socket.connection()->sql.get() : nullptr;
}

Task<int> send_query(LightThread& thread, Cosocket& socket, std::string sql) {
  Cosocket::BusyGuard busy{socket, Cosocket::Operation::write};
  const std::shared_ptr<CosocketConnection> connection = socket.connection();
  const std::size_t size = sql.size();
  const std::optional<SqlError> error = co_await connection->sql->send(
      std::move(sql), socket.timeout_of(Cosocket::Operation::write, thread.run.location));
  busy.completed = !error;
  constexpr std::size_t framing_bytes = 5;
  co_return error ? push_all(thread.results, nil, error->message) : push_all(thread.results, size + framing_bytes);
}

void push_rows(lua_State* state, const SqlResult& result, bool as_arrays) {
  const int width = static_cast<int>(result.columns.size());
  const int height = static_cast<int>(result.cells.size()) / width;
  lua_createtable(state, height, 0);
  for (int row = 0; row < height; ++row) {
    lua_createtable(state, as_arrays ? width : 0, as_arrays ? 0 : width);
    for (int column = 0; column < width; ++column) {
      const std::optional<std::string>& cell = result.cells[row * width + column];
      as_arrays ? push(state, column + 1) : push(state, result.columns[column].name);
      if (!cell) {
        lua_pushlightuserdata(state, nullptr);
      } else {
        result.columns[column].is_number ? push(state, std::strtod(cell->c_str(), nullptr)) : push(state, *cell);
      }
      lua_rawset(state, -3);
    }
    lua_rawseti(state, -2, row + 1);
  }
}

void push_changes(lua_State* state, const SqlResult& result) {
  lua_createtable(state, 0, 5);
  set_field(state, "affected_rows", result.affected_rows);
  set_field(state, "insert_id", result.insert_id);
  set_field(state, "server_status", result.server_status);
  set_field(state, "warning_count", result.warning_count);
  set_field(state, "message", result.message);
}

Task<int> read_result(LightThread& thread, Cosocket& socket, bool as_arrays) {
  Cosocket::BusyGuard busy{socket, Cosocket::Operation::read};
  const std::shared_ptr<CosocketConnection> connection = socket.connection();
  std::optional<CallSpan> span;
  if (const Exchange* exchange = thread.run.context.exchange) span.emplace(*exchange, Callee::mysql, "resty.mysql");
  const SqlResult result =
      co_await connection->sql->read_result(socket.timeout_of(Cosocket::Operation::read, thread.run.location));
  if (span) span->end(result.error.has_value());
  busy.completed = !result.error || result.error->code != 0;
  if (result.error) co_return push_error(thread.results, *result.error, "receive the result");
  result.columns.empty() ? push_changes(thread.results, result) : push_rows(thread.results, result, as_arrays);
  co_return connection->sql->has_unread_results() ? 1 + push_all(thread.results, "again") : 1;
}

int send(lua_State* state) {
  const CosocketCall call{state, true, true};
  const SqlSession* session = session_of(call.socket);
  if (!call.is_ready() || !session) return push_all(state, nil, call.error());
  if (session->has_unread_results()) return push_all(state, nil, "cannot send query in the current context: 2");
  std::string sql{text_at(state, 2)};
  return await_task(state, call.run,
                    [&](LightThread& thread) { return send_query(thread, call.socket, std::move(sql)); });
}

int receive(lua_State* state) {
  const CosocketCall call{state, true, true};
  const SqlSession* session = session_of(call.socket);
  if (!call.is_ready() || !session) return push_all(state, nil, call.error());
  if (!session->has_unread_results()) return push_all(state, nil, "cannot read result in the current context: 1");
  const bool as_arrays = lua_toboolean(state, 2) != 0;
  return await_task(state, call.run, [&](LightThread& thread) { return read_result(thread, call.socket, as_arrays); });
}

int server_version(lua_State* state) {
  const SqlSession* session = session_of(*object_at<CosocketHandle>(state, 1));
  return session ? push_all(state, session->server_version()) : 0;
}

}  // namespace

void open_sql_sessions(lua_State* state) {
  register_functions(
      state,
      {{"sql_connect", connect}, {"sql_send", send}, {"sql_receive", receive}, {"sql_server_version", server_version}});
}

}  // namespace sluice::features::lua
