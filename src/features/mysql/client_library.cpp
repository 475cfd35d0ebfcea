#include "features/mysql/client_library.hpp"

#include <errmsg.h>
#include <fcntl.h>
#include <mysqld_error.h>
#include <poll.h>
#include <sys/socket.h>

#include <openssl/err.h>

namespace sluice::features::mysql {
namespace {

const char* null_if_empty(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

void set_options(MYSQL* handle, const SqlLogin& login, std::size_t largest_packet) {
  const unsigned seconds = std::max<unsigned>(std::chrono::ceil<std::chrono::seconds>(login.timeout).count(), 2);
  const unsigned protocol = login.server.path.empty() ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
  const unsigned never = 0;
  mysql_options(handle, MYSQL_OPT_NONBLOCK, nullptr);
  for (const auto option : {MYSQL_OPT_CONNECT_TIMEOUT, MYSQL_OPT_READ_TIMEOUT, MYSQL_OPT_WRITE_TIMEOUT})
    mysql_options(handle, option, &seconds);
  mysql_options(handle, MYSQL_OPT_PROTOCOL, &protocol);
  mysql_options(handle, MYSQL_OPT_LOCAL_INFILE, &never);
  mysql_options(handle, MYSQL_OPT_MAX_ALLOWED_PACKET, &largest_packet);
  if (login.charset.empty()) {
    mysql_options(handle, MYSQL_INIT_COMMAND, "SET NAMES DEFAULT");
  } else {
    mysql_options(handle, MYSQL_SET_CHARSET_NAME, login.charset.c_str());
  }

  const my_bool enforces = login.tls ? 1 : 0;
  const my_bool verifies = login.tls && login.tls_verify ? 1 : 0;
  if (login.tls) {
    const std::string& key = login.tls_certificate_key.empty() ? login.tls_certificate : login.tls_certificate_key;
    mysql_ssl_set(handle, null_if_empty(key), null_if_empty(login.tls_certificate),
                  null_if_empty(login.tls_trusted_certificate), nullptr, nullptr);
  }
  mysql_options(handle, MYSQL_OPT_SSL_ENFORCE, &enforces);
  mysql_options(handle, MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
}

}  // namespace

Opened open_handle(const SqlLogin& login, unsigned long flags, std::size_t largest_packet) {
  Handle handle{mysql_init(nullptr)};
  if (!handle) return {nullptr, {"out of memory"}};
  set_options(handle.get(), login, largest_packet);
  const HostPort& server = login.server;
  if (!mysql_real_connect(handle.get(), null_if_empty(server.host), login.user.c_str(), login.password.c_str(),
                          null_if_empty(login.database), server.port, null_if_empty(server.path), flags)) {
    const unsigned code = mysql_errno(handle.get());
    return {nullptr, {mysql_error(handle.get()), is_connection_lost(code) ? 0 : code, mysql_sqlstate(handle.get())}};
  }
  // Without certificate verification, the library falls back to plain text if the server offers no TLS.
  if (login.tls && !mysql_get_ssl_cipher(handle.get())) return {nullptr, {"the server does not offer TLS"}};
  return {std::move(handle)};
}

int make_non_blocking(MYSQL* handle) {
  const int socket = mysql_get_socket(handle);
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  return socket;
}

bool is_idle_and_open(int socket) {
  pollfd watched{socket, POLLIN, 0};
  return poll(&watched, 1, 0) == 0;
}

bool is_connection_lost(unsigned error_code) {
  return IS_MYSQL_ERROR(error_code) || IS_MARIADB_ERROR(error_code) || error_code == ER_CONNECTION_KILLED ||
         error_code == ER_SERVER_SHUTDOWN;
}

void clear_tls_errors() { ERR_clear_error(); }

Task<int> wait_for_library(Loop& loop, int socket, int awaited, Instant deadline, bool& timed_out) {
  const int event = (awaited & MYSQL_WAIT_WRITE) ? MYSQL_WAIT_WRITE : MYSQL_WAIT_READ;
  bool is_ready = false;
  if (Clock::now() < deadline) is_ready = co_await wait_until_ready(loop, socket, event == MYSQL_WAIT_WRITE, deadline);
  if (!is_ready && !std::exchange(timed_out, true)) shutdown(socket, SHUT_RDWR);
  clear_tls_errors();
  co_return is_ready ? event : MYSQL_WAIT_TIMEOUT;
}

}  // namespace sluice::features::mysql
