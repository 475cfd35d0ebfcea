#pragma once

#include <coroutine>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "sluice/base/address.hpp"
#include "sluice/base/buffer.hpp"
#include "sluice/base/task.hpp"
#include "sluice/net/loop.hpp"

struct ssl_st;

namespace sluice {

class TlsContext;
struct FileRange;
struct TlsIdentity;

// The address that a connection to a server starts from.
struct LocalAddress {
  Endpoint endpoint;
  bool is_transparent = false;  // The address need not be one of this machine's.
};

enum class Io { ok, would_block, closed, timed_out, failed };

// The points at which a server's handshake can pause.
enum class TlsStep {
  client_hello,
  certificate,  // A resumed session skips this step.
};

// A connected socket. It waits for readiness and then reads, so a waiting stream holds no buffer and can be
// destroyed at any time. One task may read while another writes. Tasks that wait on it must not outlive it.
class Stream {
 public:
  struct Impl;
  struct TlsChoice {
    const TlsContext* context = nullptr;  // Null refuses the handshake.
    bool offers_http2 = false;
    bool pauses = false;  // The handshake pauses at each TlsStep.
  };
  // Chooses by the SNI name, which is in lower case. It must not throw.
  using ChooseTls = std::function<TlsChoice(const std::string& name)>;
  // Runs while the handshake is paused, and gives false to refuse it.
  using OnTlsStep = std::function<Task<bool>(TlsStep)>;

  class Readiness {
   public:
    Readiness(Impl& stream, int direction, Duration timeout)
        : stream_(stream), direction_(direction), timeout_(timeout) {}
    Readiness(const Readiness&) = delete;
    ~Readiness();

    bool await_ready() const;
    void await_suspend(std::coroutine_handle<> waiter);
    Io await_resume();

   private:
    Impl& stream_;
    int direction_;
    Duration timeout_;
    bool waiting_ = false;
  };

  Stream() = default;
  // Takes over a connected, non-blocking descriptor.
  Stream(Loop& loop, int descriptor);
  Stream(Stream&& other) noexcept : impl_(std::exchange(other.impl_, nullptr)) {}
  Stream& operator=(Stream&& other) noexcept;
  ~Stream() { close(); }

  explicit operator bool() const { return impl_ != nullptr; }

  Task<Io> connect(Loop& loop, const Endpoint& endpoint, Duration timeout, const LocalAddress* from = nullptr);
  // Performs a TLS handshake as the client of the named server. All later reads and writes are encrypted.
  Task<Io> start_tls(const TlsContext& context, const std::string& server_name, Duration timeout,
                     bool sends_name = true, bool asks_for_http2 = false, const TlsIdentity* identity = nullptr);
  // Performs a TLS handshake as the server. Sessions are cached in `first`, whichever context is chosen.
  Task<Io> accept_tls(const TlsContext& first, ChooseTls choose, OnTlsStep on_step, Duration timeout);
  // Makes a handshake that is paused at the client's hello agree on this ALPN name and no other. The text must be a
  // literal.
  void require_protocol(std::string_view name);
  // Whether the waiting input looks like the start of a TLS handshake.
  bool input_looks_like_tls() const;
  // Whether the TLS handshake agreed on HTTP/2.
  bool has_negotiated_http2() const;
  // Returns null unless the stream uses TLS.
  ssl_st* tls() const;
  // Whether a TLS connection that Sluice opened ended without close_notify, so that an attacker could have cut it
  // short.
  bool closed_without_notice() const;

  // Appends what has arrived, making room for at least `room` bytes first.
  Io try_read(Buffer& into, std::size_t room);
  Task<Io> read(Buffer& into, std::size_t room, Duration timeout);
  Readiness readable(Duration timeout);
  // Whether a read would probably find input without waiting.
  bool has_input() const;
  // Gives a read that is already waiting a new timeout.
  void restart_read_timeout(Duration timeout);

  // Writes both pieces in full. The timeout applies to each wait, not to the whole write.
  Task<Io> write(std::string_view first, std::string_view second, Duration timeout);
  // Writes as much as the socket accepts now, and removes those bytes from the views. Returns ok if nothing is left.
  Io try_write(std::string_view& first, std::string_view& second);
  // Like try_write, but the last packet waits for send_held_output() or for the end of the output, which then needs no
  // packet of its own. A stream in TLS holds nothing.
  Io try_write_and_hold(std::string_view& first, std::string_view& second);
  void send_held_output();
  Readiness writable(Duration timeout);
  // Writes the text and then the file with sendfile, and removes what has been sent from `range`. It is not for a
  // stream in TLS. Throws FileError.
  Task<Io> send_file(std::string_view text, FileRange& range, Duration timeout);

  // Calls back once if input, or its end, arrives while no task is reading. The callback may destroy the stream.
  void watch(std::function<void()> on_input);
  void stop_watching();
  // Checks for input without consuming it. Returns ok if input is waiting, would_block if none is, and otherwise how
  // the stream ended.
  Io peek();

  // These two are for what precedes TLS. The first appends up to `most` waiting bytes without consuming them.
  Io peek_into(std::string& text, std::size_t most);
  void skip(std::size_t count);

  void enable_tcp_keepalive();
  void shutdown_output();
  void close();

  Endpoint local_endpoint() const;
  int descriptor() const;
  // The cause of a result other than ok, for logs.
  std::string describe(Io result) const;

 private:
  Task<Io> shake_hands(Duration timeout, OnTlsStep on_step);

  Impl* impl_ = nullptr;
};

}  // namespace sluice
