#include "sluice/net/stream.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>

#include <array>

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include "net/loop_impl.hpp"
#include "net/socket_address.hpp"
#include "net/tls_session.hpp"
#include "sluice/net/file.hpp"
#include "sluice/net/thread_pool.hpp"
#include "sluice/net/x509.hpp"

namespace sluice {
namespace {

constexpr int input = 0;
constexpr int output = 1;

// After this many reads in a row a stream waits for its turn, so that one fast transfer cannot hold the loop.
constexpr int reads_per_turn = 8;

// A larger range is sent by the thread pool, where asking the page cache about all of it would cost more.
constexpr std::uint64_t largest_inline_send = 2 * 1024 * 1024;

// Gives the number of bytes sent, or a negated errno value.
ssize_t send_from_file(int socket, const FileRange& range) {
  auto offset = static_cast<off_t>(range.offset);
  const ssize_t count = ::sendfile(socket, range.file->get(), &offset, std::min(range.size, largest_inline_send));
  if (count == 0 || (count < 0 && errno == EIO)) throw FileError{count == 0 ? 0 : EIO};
  return count < 0 ? -errno : count;
}

constexpr std::uint32_t failed_events = EPOLLHUP | EPOLLERR;
constexpr std::uint32_t input_events = EPOLLIN | EPOLLRDHUP;

bool bind_to(int socket, const LocalAddress& local) {
  const SocketAddress address{local.endpoint};
  const int on = 1;
  const bool is_v6 = address.family() == AF_INET6;
  if (local.is_transparent && ::setsockopt(socket, is_v6 ? IPPROTO_IPV6 : IPPROTO_IP,
                                           is_v6 ? IPV6_TRANSPARENT : IP_TRANSPARENT, &on, sizeof on) != 0)
    return false;
  // Choosing the port at connect() lets connections to different servers share it.
  ::setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  if (local.endpoint.port != 0) ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  return ::bind(socket, address.data(), address.size()) == 0;
}

}  // namespace

struct Stream::Impl final : Poller::Target {
  struct Direction {
    std::coroutine_handle<> waiter;
    Instant deadline = Instant::max();
    bool ready = false;  // This is false only if an event will announce the next change.
    bool timed_out = false;
  };

  Impl(Loop& loop, int descriptor)
      : poller(loop.impl().poller), socket(descriptor), timer(loop, [this] { expire(); }) {}

  void arm(int direction) {
    const std::uint32_t wanted = watched | (direction == input ? input_events : std::uint32_t{EPOLLOUT});
    if (wanted == watched && !std::exchange(may_hold_input, false)) return;
    poller.watch(socket.get(), wanted, *this, watched == 0);
    watched = wanted;
  }

  // Makes the next read wait until the kernel reports more input.
  void pause_input() {
    may_hold_input = may_hold_input || directions[input].ready;
    directions[input].ready = false;
  }

  void after_read(bool drained) {
    // The end of the input has already been reported, and no further event will report it.
    if (drained && !input_has_ended) {
      directions[input].ready = false;
    } else if (--reads_left <= 0) {
      pause_input();
    }
  }

  void on_events(std::uint32_t events) override {
    if (!socket) return;
    input_has_ended = input_has_ended || (events & (EPOLLRDHUP | failed_events)) != 0;
    if ((events & (EPOLLOUT | failed_events)) != 0) wake(output);
    if ((events & (input_events | failed_events)) != 0 && socket) wake(input);
  }

  void wake(int direction) {
    Direction& side = directions[direction];
    side.ready = true;
    if (direction == input) reads_left = reads_per_turn;
    if (direction == input && tls) tls->note_more_input();
    if (side.waiter) return take_waiter(side).resume();
    if (direction == input && on_input) std::exchange(on_input, nullptr)();
  }

  void expire() {
    const boost::intrusive_ptr<Impl> keep_alive{this};
    const Instant now = Clock::now();
    for (Direction& side : directions) {
      if (!side.waiter || side.deadline > now) continue;
      side.timed_out = true;
      take_waiter(side).resume();
    }
    update_timer();
  }

  std::coroutine_handle<> take_waiter(Direction& side) {
    side.deadline = Instant::max();
    return std::exchange(side.waiter, nullptr);
  }

  void set_deadline(int direction, Duration timeout) {
    directions[direction].deadline = timeout == forever ? Instant::max() : Clock::now() + timeout;
    update_timer();
  }

  void update_timer() { timer.set(std::min(directions[input].deadline, directions[output].deadline)); }

  Io failure(int direction) {
    if (errno == EAGAIN || errno == EINTR) {
      directions[direction].ready = false;
      return Io::would_block;
    }
    last_errno = errno;
    return Io::failed;
  }

  Io try_read_tls(Buffer& into, std::span<char> space) {
    std::size_t count = 0;
    const Io result = tls->read(space, count);
    into.commit(count);
    if (result == Io::would_block) directions[input].ready = false;
    if (result == Io::ok && !tls->holds_input()) after_read(tls->drained_socket());
    return result;
  }

  Io try_write(std::string_view& first, std::string_view& second, int flags = 0) {
    if (first.empty() && second.empty()) return Io::ok;
    if (tls) {
      const Io written = tls->write(first, second);
      if (written == Io::would_block) directions[output].ready = false;
      return written;
    }
    ssize_t result = 0;
    if (second.empty()) {
      result = ::send(socket.get(), first.data(), first.size(), flags | MSG_NOSIGNAL);
    } else {
      iovec pieces[] = {{const_cast<char*>(first.data()), first.size()},
                        {const_cast<char*>(second.data()), second.size()}};
      const msghdr message{.msg_iov = pieces, .msg_iovlen = 2};
      result = ::sendmsg(socket.get(), &message, flags | MSG_NOSIGNAL);
    }
    if (result < 0) return failure(output);
    const std::size_t from_first = std::min<std::size_t>(result, first.size());
    first.remove_prefix(from_first);
    second.remove_prefix(result - from_first);
    if (first.empty() && second.empty()) return Io::ok;
    directions[output].ready = false;
    return Io::would_block;
  }

  Poller& poller;
  Descriptor socket;
  std::unique_ptr<TlsSession> tls;
  Timer timer;
  std::array<Direction, 2> directions;
  std::function<void()> on_input;
  std::uint32_t watched = 0;
  bool may_hold_input = false;
  bool holds_output = false;
  bool input_has_ended = false;
  int reads_left = reads_per_turn;
  int last_errno = 0;
};

Stream::Readiness::~Readiness() {
  if (waiting_) stream_.take_waiter(stream_.directions[direction_]);
}

bool Stream::Readiness::await_ready() const { return stream_.directions[direction_].ready; }

void Stream::Readiness::await_suspend(std::coroutine_handle<> waiter) {
  waiting_ = true;
  stream_.directions[direction_].waiter = waiter;
  stream_.set_deadline(direction_, timeout_);
  stream_.arm(direction_);
}

Io Stream::Readiness::await_resume() {
  waiting_ = false;
  return std::exchange(stream_.directions[direction_].timed_out, false) ? Io::timed_out : Io::ok;
}

Stream::Stream(Loop& loop, int descriptor) : impl_(boost::intrusive_ptr<Impl>{new Impl{loop, descriptor}}.detach()) {
  // A client's first bytes have often arrived already. A connection that never waits needs no timer and no watch.
  impl_->directions[input].ready = true;
}

Stream& Stream::operator=(Stream&& other) noexcept {
  close();
  impl_ = std::exchange(other.impl_, nullptr);
  return *this;
}

void Stream::close() {
  if (!impl_) return;
  // Closing a socket that has unread input would discard the held output.
  if (impl_->holds_output) shutdown_output();
  const boost::intrusive_ptr<Impl> closing{std::exchange(impl_, nullptr), false};
  closing->directions = {};
  closing->on_input = nullptr;
  closing->timer.cancel();
  closing->tls.reset();
  if (closing->watched != 0) closing->poller.forget(closing->socket.get());
  closing->socket = Descriptor{};
}

Task<Io> Stream::connect(Loop& loop, const Endpoint& endpoint, Duration timeout, const LocalAddress* from) {
  close();
  const SocketAddress address{endpoint};
  Descriptor socket{::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket) co_return Io::failed;
  const int descriptor = socket.get();
  const int on = 1;
  if (address.family() != AF_UNIX) ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  const bool is_bound = !from || address.family() == AF_UNIX || bind_to(descriptor, *from);
  int error = is_bound && ::connect(descriptor, address.data(), address.size()) == 0 ? 0 : errno;
  *this = Stream{loop, socket.release()};
  impl_->directions[input].ready = false;
  if (error == EINPROGRESS) {
    const Io waited = co_await Readiness{*impl_, output, timeout};
    if (waited != Io::ok) co_return waited;
    socklen_t size = sizeof error;
    ::getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size);
  }
  impl_->last_errno = error;
  co_return error == 0 ? Io::ok : Io::failed;
}

Task<Io> Stream::start_tls(const TlsContext& context, const std::string& server_name, Duration timeout, bool sends_name,
                           bool asks_for_http2, const TlsIdentity* identity) {
  impl_->tls = std::make_unique<TlsSession>(context, impl_->socket.get());
  impl_->tls->expect_server(server_name, sends_name);
  if (asks_for_http2) impl_->tls->ask_for_http2();
  if (identity && !identity->apply_to(tls())) throw std::runtime_error{"the client certificate does not match its key"};
  return shake_hands(timeout, nullptr);
}

Task<Io> Stream::accept_tls(const TlsContext& first, ChooseTls choose, OnTlsStep on_step, Duration timeout) {
  impl_->tls = std::make_unique<TlsSession>(first, impl_->socket.get());
  impl_->tls->choose_context_by(std::move(choose));
  return shake_hands(timeout, std::move(on_step));
}

void Stream::require_protocol(std::string_view name) { impl_->tls->require_protocol(name); }

int Stream::descriptor() const { return impl_->socket.get(); }

bool Stream::input_looks_like_tls() const {
  constexpr char handshake_record = 22;
  char first = 0;
  return ::recv(impl_->socket.get(), &first, 1, MSG_PEEK) == 1 && first == handshake_record;
}

bool Stream::closed_without_notice() const { return impl_->tls && impl_->tls->closed_without_notice(); }

ssl_st* Stream::tls() const { return impl_->tls ? impl_->tls->native() : nullptr; }

Task<Io> Stream::shake_hands(Duration timeout, OnTlsStep on_step) {
  const Instant deadline = Clock::now() + timeout;
  Io result = impl_->tls->handshake();
  while (result == Io::would_block) {
    if (const std::optional<TlsStep> step = impl_->tls->paused_at()) {
      const bool is_accepted = co_await on_step(*step);
      result = impl_->tls->resume_handshake(is_accepted);
      continue;
    }
    const int direction = impl_->tls->wants_output() ? output : input;
    impl_->directions[direction].ready = false;
    result = co_await Readiness{*impl_, direction, time_until(deadline)};
    if (result == Io::ok) result = impl_->tls->handshake();
  }
  impl_->directions[input].ready = true;
  impl_->tls->choose_context_by(nullptr);
  co_return result;
}

Io Stream::try_read(Buffer& into, std::size_t room) {
  if (!impl_->directions[input].ready) return Io::would_block;
  const std::span<char> space = into.prepare(room);
  if (impl_->tls) return impl_->try_read_tls(into, space);
  const ssize_t count = ::recv(impl_->socket.get(), space.data(), space.size(), 0);
  if (count < 0) return impl_->failure(input);
  if (count == 0) return Io::closed;
  into.commit(count);
  // A short read has emptied the socket, so the next read, which would only return EAGAIN, is skipped.
  impl_->after_read(static_cast<std::size_t>(count) < space.size());
  return Io::ok;
}

Task<Io> Stream::read(Buffer& into, std::size_t room, Duration timeout) {
  Io result = Io::would_block;
  while (result == Io::would_block) {
    result = co_await readable(timeout);
    if (result == Io::ok) result = try_read(into, room);
  }
  co_return result;
}

Stream::Readiness Stream::readable(Duration timeout) { return {*impl_, input, timeout}; }

bool Stream::has_input() const { return impl_->directions[input].ready; }

void Stream::restart_read_timeout(Duration timeout) {
  if (impl_->directions[input].waiter) impl_->set_deadline(input, timeout);
}

Task<Io> Stream::write(std::string_view first, std::string_view second, Duration timeout) {
  Io result = impl_->try_write(first, second);
  while (result == Io::would_block) {
    result = co_await Readiness{*impl_, output, timeout};
    if (result == Io::ok) result = impl_->try_write(first, second);
  }
  co_return result;
}

Io Stream::try_write(std::string_view& first, std::string_view& second) { return impl_->try_write(first, second); }

Io Stream::try_write_and_hold(std::string_view& first, std::string_view& second) {
  impl_->holds_output = !impl_->tls;
  return impl_->try_write(first, second, MSG_MORE);
}

// Setting this option sends what is pending, even if the option is already set.
void Stream::send_held_output() {
  const int on = 1;
  if (std::exchange(impl_->holds_output, false))
    ::setsockopt(impl_->socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Stream::Readiness Stream::writable(Duration timeout) { return {*impl_, output, timeout}; }

Task<Io> Stream::send_file(std::string_view text, FileRange& range, Duration timeout) {
  // Joining the text to the file with MSG_MORE costs more CPU than the packet that it saves.
  Io result = co_await write(text, {}, timeout);
  const bool sends_inline = range.size <= largest_inline_send && range.is_in_page_cache();
  // The thread gets a descriptor of its own, because this stream may be closed while it runs.
  std::shared_ptr<Descriptor> socket;
  if (!sends_inline) socket = std::make_shared<Descriptor>(::fcntl(impl_->socket.get(), F_DUPFD_CLOEXEC, 0));
  while (result == Io::ok && range.size > 0) {
    // The flag is cleared first, so that an event that arrives during the call is not lost.
    impl_->directions[output].ready = false;
    ssize_t count = 0;
    if (sends_inline) {
      count = send_from_file(impl_->socket.get(), range);
    } else {
      const Task<ssize_t> sending =
          run_blocking(*range.loop, [socket, range] { return send_from_file(socket->get(), range); });
      count = co_await sending;
    }
    if (count > 0) {
      range.remove_prefix(count);
    } else if (count == -EAGAIN || count == -EINTR) {
      result = co_await writable(timeout);
    } else {
      impl_->last_errno = static_cast<int>(-count);
      result = Io::failed;
    }
  }
  co_return result;
}

void Stream::watch(std::function<void()> on_input) {
  impl_->on_input = std::move(on_input);
  if (!impl_->tls || !impl_->tls->holds_input()) impl_->pause_input();
  impl_->arm(input);
}

void Stream::stop_watching() { impl_->on_input = nullptr; }

Io Stream::peek() {
  if (impl_->tls) {
    const Io result = impl_->tls->peek();
    impl_->directions[input].ready = result != Io::would_block;
    return result;
  }
  char byte = 0;
  const ssize_t count = ::recv(impl_->socket.get(), &byte, 1, MSG_PEEK);
  if (count < 0) return impl_->failure(input);
  return count == 0 ? Io::closed : Io::ok;
}

Io Stream::peek_into(std::string& text, std::size_t most) {
  std::string space(most, '\0');
  const ssize_t count = ::recv(impl_->socket.get(), space.data(), most, MSG_PEEK);
  if (count < 0) return impl_->failure(input);
  text.append(space, 0, count);
  return count == 0 ? Io::closed : Io::ok;
}

void Stream::skip(std::size_t count) {
  std::string unwanted(count, '\0');
  ::recv(impl_->socket.get(), unwanted.data(), count, 0);
}

void Stream::enable_tcp_keepalive() {
  const int on = 1;
  ::setsockopt(impl_->socket.get(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

bool Stream::has_negotiated_http2() const { return impl_->tls && impl_->tls->has_negotiated_http2(); }

void Stream::shutdown_output() {
  if (impl_->tls) impl_->tls->send_close_notify();
  impl_->holds_output = false;
  ::shutdown(impl_->socket.get(), SHUT_WR);
}

Endpoint Stream::local_endpoint() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  ::getsockname(impl_->socket.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return endpoint_of(reinterpret_cast<sockaddr*>(&address));
}

std::string Stream::describe(Io result) const {
  if (result == Io::closed) return "the connection was closed";
  if (result == Io::timed_out) return "timed out";
  if (impl_ && impl_->tls) return impl_->tls->failure();
  return impl_ ? std::generic_category().message(impl_->last_errno) : "no socket could be opened";
}

}  // namespace sluice
