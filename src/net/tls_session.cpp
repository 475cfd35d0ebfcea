#include "net/tls_session.hpp"

#include <array>
#include <system_error>

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "sluice/base/crypto.hpp"
#include "sluice/base/text.hpp"

namespace sluice {
namespace {

// This is ALPN's list, in the order of preference. Each name follows its length.
constexpr unsigned char protocols[] = "\x02h2\x08http/1.1\x08http/1.0";
constexpr unsigned http2_entry_size = 3;

TlsSession& session_of(SSL* ssl) { return *static_cast<TlsSession*>(SSL_get_app_data(ssl)); }

}  // namespace

void TlsSession::Free::operator()(ssl_st* ssl) const {
  // Otherwise OpenSSL forgets the session of a connection that was simply closed.
  SSL_set_shutdown(ssl, SSL_SENT_SHUTDOWN | SSL_RECEIVED_SHUTDOWN);
  SSL_free(ssl);
}

TlsSession::TlsSession(const TlsContext& context, int descriptor) : ssl_(SSL_new(context.native())) {
  if (!ssl_ || SSL_set_fd(ssl_.get(), descriptor) != 1) throw std::bad_alloc{};
  SSL_set_accept_state(ssl_.get());
  SSL_set_app_data(ssl_.get(), this);
  BIO* socket = SSL_get_rbio(ssl_.get());
  BIO_set_callback_arg(socket, reinterpret_cast<char*>(&drained_socket_));
  BIO_set_callback_ex(socket,
                      [](BIO* bio, int step, const char*, std::size_t wanted, int, long, int result, std::size_t* got) {
                        if (step == (BIO_CB_READ | BIO_CB_RETURN))
                          *reinterpret_cast<bool*>(BIO_get_callback_arg(bio)) = result > 0 && *got < wanted;
                        return static_cast<long>(result);
                      });
}

void TlsSession::expect_server(const std::string& name, bool sends_name) {
  SSL_set_connect_state(ssl_.get());
  SSL_set_hostflags(ssl_.get(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  // OpenSSL skips the name check for an empty or invalid name, and treats a leading dot as a wildcard.
  const bool is_name = !name.empty() && name[0] != '.' && name.find('\0') == std::string::npos;
  if (!is_name || SSL_set1_host(ssl_.get(), name.c_str()) != 1) SSL_set1_host(ssl_.get(), "invalid");
  if (sends_name && is_name && !IpAddress::parse(name)) SSL_set_tlsext_host_name(ssl_.get(), name.c_str());
}

// The hello callback runs before a session is resumed. A session made for another server, perhaps without a client
// certificate, therefore cannot be resumed here.
void TlsSession::enable_sni_and_alpn(ssl_ctx_st* context) {
  const SSL_client_hello_cb_fn on_hello = [](SSL* ssl, int* alert, void* /*argument*/) {
    TlsSession& session = session_of(ssl);
    *alert = session.is_refused_ ? SSL_AD_HANDSHAKE_FAILURE : SSL_AD_UNRECOGNIZED_NAME;
    if (session.is_refused_ || !session.adopt_context_for_name()) return SSL_CLIENT_HELLO_ERROR;
    return session.pauses_at(TlsStep::client_hello) ? SSL_CLIENT_HELLO_RETRY : SSL_CLIENT_HELLO_SUCCESS;
  };
  SSL_CTX_set_client_hello_cb(context, on_hello, nullptr);
  // Unless the name is acknowledged, OpenSSL does not keep it with the session.
  int (*const acknowledge)(SSL*, int*, void*) = [](SSL*, int*, void*) { return SSL_TLSEXT_ERR_OK; };
  SSL_CTX_set_tlsext_servername_callback(context, acknowledge);

  const SSL_CTX_alpn_select_cb_func choose_protocol = [](SSL* ssl, const unsigned char** chosen, unsigned char* size,
                                                         const unsigned char* offered, unsigned offered_size, void*) {
    const TlsSession& session = session_of(ssl);
    if (!session.required_protocol_.empty()) {
      *chosen = reinterpret_cast<const unsigned char*>(session.required_protocol_.data());
      *size = static_cast<unsigned char>(session.required_protocol_.size());
      return SSL_TLSEXT_ERR_OK;
    }
    const std::size_t skipped = session.offers_http2_ ? 0 : http2_entry_size;
    const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, protocols + skipped,
                                             sizeof protocols - 1 - skipped, offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
  };
  SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
}

bool TlsSession::adopt_context_for_name() {
  SSL* ssl = ssl_.get();
  // The list's length, the name's type and its length come first. OpenSSL checks them later.
  constexpr std::size_t name_offset = 5;
  const unsigned char* extension = nullptr;
  std::size_t size = 0;
  std::string_view name;
  if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension, &size) == 1 && size > name_offset) {
    name = {reinterpret_cast<const char*>(extension) + name_offset, size - name_offset};
  }
  const Stream::TlsChoice chosen = choose_ ? choose_(lower_case(name)) : Stream::TlsChoice{};
  if (!chosen.context) return false;
  offers_http2_ = chosen.offers_http2;
  if (chosen.context->native() != SSL_get_SSL_CTX(ssl)) adopt(chosen.context->native());
  if (!(pauses_ = chosen.pauses)) return true;

  // What happens in a pause may depend on the name, so a session resumes only under the name that it began with.
  const std::string scope = sha256(chosen.context->session_context() + lower_case(name));
  SSL_set_session_id_context(ssl, reinterpret_cast<const unsigned char*>(scope.data()), scope.size());
  SSL_set_cert_cb(
      ssl,
      [](SSL* own, void*) {
        TlsSession& session = session_of(own);
        return session.is_refused_ ? 0 : session.pauses_at(TlsStep::certificate) ? -1 : 1;
      },
      nullptr);
  return true;
}

bool TlsSession::pauses_at(TlsStep step) {
  if (!pauses_ || latest_pause_ >= step) return false;
  paused_at_ = latest_pause_ = step;
  return true;
}

Io TlsSession::resume_handshake(bool is_accepted) {
  paused_at_.reset();
  is_refused_ = !is_accepted;
  return handshake();
}

void TlsSession::adopt(SSL_CTX* context) {
  SSL* ssl = ssl_.get();
  // Changing the context changes the certificates and little else.
  SSL_set_SSL_CTX(ssl, context);
  SSL_set_verify(ssl, SSL_CTX_get_verify_mode(context), SSL_CTX_get_verify_callback(context));
  SSL_set_verify_depth(ssl, SSL_CTX_get_verify_depth(context));
  SSL_set_min_proto_version(ssl, SSL_CTX_get_min_proto_version(context));
  SSL_set_max_proto_version(ssl, SSL_CTX_get_max_proto_version(context));
  SSL_clear_options(ssl, SSL_get_options(ssl));
  SSL_set_options(ssl, SSL_CTX_get_options(context));
}

void TlsSession::ask_for_http2() { SSL_set_alpn_protos(ssl_.get(), protocols, http2_entry_size); }

bool TlsSession::has_negotiated_http2() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &size);
  return std::string_view{reinterpret_cast<const char*>(name), size} == "h2";
}

Io TlsSession::outcome(int result) {
  if (result > 0) return Io::ok;
  const int system_error = errno;
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE || paused_at_) return Io::would_block;
  const unsigned long code = ERR_peek_error();
  closed_without_notice_ |= ERR_GET_REASON(code) == SSL_R_UNEXPECTED_EOF_WHILE_READING;
  if (error == SSL_ERROR_ZERO_RETURN || closed_without_notice_) {
    ERR_clear_error();
    return Io::closed;
  }
  if (ERR_GET_REASON(code) == SSL_R_CERTIFICATE_VERIFY_FAILED) {
    failure_ = "the certificate was refused: ";
    failure_ += X509_verify_cert_error_string(SSL_get_verify_result(ssl_.get()));
  } else if (const char* reason = ERR_reason_error_string(code); error == SSL_ERROR_SSL && reason) {
    failure_ = std::string{"TLS failed: "} + reason;
  } else {
    failure_ = std::generic_category().message(system_error);
  }
  // An error left in this thread's OpenSSL queue would be mistaken for the next connection's error.
  ERR_clear_error();
  return Io::failed;
}

Io TlsSession::handshake() { return outcome(SSL_do_handshake(ssl_.get())); }

bool TlsSession::wants_output() const { return SSL_want_write(ssl_.get()); }

Io TlsSession::read(std::span<char> space, std::size_t& count) {
  return outcome(SSL_read_ex(ssl_.get(), space.data(), space.size(), &count));
}

Io TlsSession::peek() {
  char byte = 0;
  return outcome(SSL_peek(ssl_.get(), &byte, 1));
}

bool TlsSession::holds_input() const { return SSL_has_pending(ssl_.get()) == 1; }

Io TlsSession::write(std::string_view& first, std::string_view& second) {
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> record;
  while (!first.empty() || !second.empty()) {
    std::string_view next = first.empty() ? second : first;
    // Joining a head and the start of its body makes one TLS record and one system call.
    if (!first.empty() && !second.empty() && first.size() < record.size()) {
      const std::size_t size = first.copy(record.data(), record.size());
      next = {record.data(), size + second.copy(record.data() + size, record.size() - size)};
    }
    std::size_t count = 0;
    const Io result = outcome(SSL_write_ex(ssl_.get(), next.data(), next.size(), &count));
    if (result != Io::ok) return result;
    const std::size_t from_first = std::min(count, first.size());
    first.remove_prefix(from_first);
    second.remove_prefix(count - from_first);
  }
  return Io::ok;
}

void TlsSession::send_close_notify() {
  if (failure_.empty() && SSL_is_init_finished(ssl_.get()) == 1) SSL_shutdown(ssl_.get());
  ERR_clear_error();
}

}  // namespace sluice
