#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sluice/net/stream.hpp"
#include "sluice/net/tls.hpp"

namespace sluice {

// OpenSSL on one non-blocking socket. No call waits: each gives would_block instead.
class TlsSession {
 public:
  TlsSession(const TlsContext& context, int descriptor);
  TlsSession(const TlsSession&) = delete;

  // Makes this session the client's end, which verifies the server's name or address.
  void expect_server(const std::string& name, bool sends_name);

  void ask_for_http2();
  bool has_negotiated_http2() const;

  // Makes a server choose its context by the SNI name that the client sends, and its protocol by ALPN.
  static void enable_sni_and_alpn(ssl_ctx_st* context);
  void choose_context_by(Stream::ChooseTls choose) { choose_ = std::move(choose); }

  void require_protocol(std::string_view name) { required_protocol_ = name; }

  Io handshake();
  // After would_block, the step at which the handshake has paused, if it has.
  std::optional<TlsStep> paused_at() const { return paused_at_; }
  Io resume_handshake(bool is_accepted);
  // After would_block, whether the socket must become writable rather than readable.
  bool wants_output() const;

  Io read(std::span<char> space, std::size_t& count);
  Io peek();
  // Whether OpenSSL holds unread input, which no readiness event will announce.
  bool holds_input() const;
  // Whether the latest read from the socket left nothing there, and nothing has been announced since.
  bool drained_socket() const { return drained_socket_; }
  void note_more_input() { drained_socket_ = false; }
  // Removes what was written from the pieces.
  Io write(std::string_view& first, std::string_view& second);
  void send_close_notify();

  bool closed_without_notice() const { return closed_without_notice_; }
  const std::string& failure() const { return failure_; }
  ssl_st* native() const { return ssl_.get(); }

 private:
  struct Free {
    void operator()(ssl_st* ssl) const;
  };

  Io outcome(int result);
  bool adopt_context_for_name();
  void adopt(ssl_ctx_st* context);
  // Returns true once for each step of a handshake that pauses.
  bool pauses_at(TlsStep step);

  std::unique_ptr<ssl_st, Free> ssl_;
  Stream::ChooseTls choose_;
  std::string failure_;
  std::string_view required_protocol_;
  std::optional<TlsStep> paused_at_;
  std::optional<TlsStep> latest_pause_;
  bool pauses_ = false;
  bool is_refused_ = false;
  bool closed_without_notice_ = false;
  bool drained_socket_ = false;
  bool offers_http2_ = false;
};

}  // namespace sluice
