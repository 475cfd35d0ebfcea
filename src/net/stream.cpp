#include "sluice/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>

#include <boost/asio/posix/basic_stream_descriptor.hpp>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "net/loop_impl.hpp"
#include "net/socket_address.hpp"
#include "net/tls_session.hpp"

namespace sluice {
namespace {

constexpr int input = 0;
constexpr int output = 1;

// After this many reads in a row a stream waits for its turn, so that one fast transfer cannot hold the loop.
constexpr int reads_per_turn = 8;

template <class T>
struct RecyclingAllocator {
  using value_type = T;

  RecyclingAllocator() = default;
  template <class Other>
  RecyclingAllocator(const RecyclingAllocator<Other>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_recycled(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { release_recycled(block, count * sizeof(T)); }
  bool operator==(const RecyclingAllocator&) const = default;
};

}  // namespace

// Counted, because Asio may still deliver a wake-up after the stream has closed.
struct Stream::Impl : boost::intrusive_ref_counter<Impl, boost::thread_unsafe_counter> {
  using Socket = asio::posix::basic_stream_descriptor<Executor>;

  struct Direction {
    std::coroutine_handle<> waiter;
    Instant deadline = Instant::max();
    bool ready = false;
    bool armed = false;
    bool timed_out = false;
  };

  struct WakeUp {
    using allocator_type = RecyclingAllocator<void>;
    allocator_type get_allocator() const { return {}; }
    void operator()(const boost::system::error_code& /*seen_by_the_next_call*/) const { stream->wake(direction); }

    boost::intrusive_ptr<Impl> stream;
    int direction;
  };

  Impl(Loop& loop, int descriptor)
      : socket(loop.impl().context.get_executor(), descriptor), timer(loop, [this] { expire(); }) {}

  void arm(int direction) {
    if (std::exchange(directions[direction].armed, true)) return;
    socket.async_wait(direction == input ? Socket::wait_read : Socket::wait_write, WakeUp{this, direction});
  }

  void wake(int direction) {
    Direction& side = directions[direction];
    side.armed = false;
    side.ready = true;
    if (direction == input) reads_left = reads_per_turn;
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
    directions[input].ready = result != Io::would_block && (result != Io::ok || tls->holds_input());
    return result;
  }

  Io try_write(std::string_view& first, std::string_view& second) {
    if (tls) {
      const Io written = tls->write(first, second);
      if (written == Io::would_block) directions[output].ready = false;
      return written;
    }
    ssize_t result = 0;
    if (second.empty()) {
      result = ::send(socket.native_handle(), first.data(), first.size(), MSG_NOSIGNAL);
    } else {
      iovec pieces[] = {{const_cast<char*>(first.data()), first.size()},
                        {const_cast<char*>(second.data()), second.size()}};
      const msghdr message{.msg_iov = pieces, .msg_iovlen = 2};
      result = ::sendmsg(socket.native_handle(), &message, MSG_NOSIGNAL);
    }
    if (result < 0) return failure(output);
    const std::size_t from_first = std::min<std::size_t>(result, first.size());
    first.remove_prefix(from_first);
    second.remove_prefix(result - from_first);
    if (first.empty() && second.empty()) return Io::ok;
    directions[output].ready = false;
    return Io::would_block;
  }

  Socket socket;
  std::unique_ptr<TlsSession> tls;
  Timer timer;
  std::array<Direction, 2> directions;
  std::function<void()> on_input;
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

Stream::Stream(Loop& loop, int descriptor) : impl_(boost::intrusive_ptr<Impl>{new Impl{loop, descriptor}}.detach()) {}

Stream& Stream::operator=(Stream&& other) noexcept {
  close();
  impl_ = std::exchange(other.impl_, nullptr);
  return *this;
}

void Stream::close() {
  if (!impl_) return;
  const boost::intrusive_ptr<Impl> closing{std::exchange(impl_, nullptr), false};
  closing->directions = {};
  closing->on_input = nullptr;
  closing->timer.cancel();
  closing->tls.reset();
  boost::system::error_code nothing_to_be_done;
  closing->socket.close(nothing_to_be_done);
}

Task<Io> Stream::connect(Loop& loop, const Endpoint& endpoint, Duration timeout) {
  close();
  const SocketAddress address{endpoint};
  Descriptor socket{::socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket) co_return Io::failed;
  const int descriptor = socket.get();
  const int on = 1;
  if (address.family() != AF_UNIX) ::setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  int error = ::connect(descriptor, address.data(), address.size()) == 0 ? 0 : errno;
  *this = Stream{loop, socket.release()};
  if (error == EINPROGRESS) {
    const Io waited = co_await Readiness{*impl_, output, timeout};
    if (waited != Io::ok) co_return waited;
    socklen_t size = sizeof error;
    ::getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &size);
    // Asio would go on reporting writability with every later wait; registering anew stops that.
    impl_->socket.assign(impl_->socket.release());
  }
  impl_->last_errno = error;
  co_return error == 0 ? Io::ok : Io::failed;
}

Task<Io> Stream::start_tls(const TlsContext& context, const std::string& server_name, Duration timeout) {
  impl_->tls = std::make_unique<TlsSession>(context, impl_->socket.native_handle());
  impl_->tls->expect_server(server_name);
  return shake_hands(timeout);
}

Task<Io> Stream::shake_hands(Duration timeout) {
  const Instant deadline = Clock::now() + timeout;
  Io result = impl_->tls->handshake();
  while (result == Io::would_block) {
    const int direction = impl_->tls->wants_output() ? output : input;
    impl_->directions[direction].ready = false;
    result = co_await Readiness{*impl_, direction, std::chrono::ceil<Duration>(deadline - Clock::now())};
    if (result == Io::ok) result = impl_->tls->handshake();
  }
  impl_->directions[input].ready = impl_->tls->holds_input();
  co_return result;
}

Io Stream::try_read(Buffer& into, std::size_t room) {
  Impl::Direction& side = impl_->directions[input];
  if (!side.ready) return Io::would_block;
  const std::span<char> space = into.prepare(room);
  if (impl_->tls) return impl_->try_read_tls(into, space);
  const ssize_t count = ::recv(impl_->socket.native_handle(), space.data(), space.size(), 0);
  if (count < 0) return impl_->failure(input);
  if (count == 0) return Io::closed;
  into.commit(count);
  // A short read has emptied the socket, so the read that would only say so is spared.
  side.ready = static_cast<std::size_t>(count) == space.size() && --impl_->reads_left > 0;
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

void Stream::restart_read_timeout(Duration timeout) {
  if (impl_->directions[input].waiter) impl_->set_deadline(input, timeout);
}

Task<Io> Stream::write(std::string_view first, std::string_view second, Duration timeout) {
  Io result = first.empty() && second.empty() ? Io::ok : impl_->try_write(first, second);
  while (result == Io::would_block) {
    result = co_await Readiness{*impl_, output, timeout};
    if (result == Io::ok) result = impl_->try_write(first, second);
  }
  co_return result;
}

void Stream::watch(std::function<void()> on_input) {
  impl_->on_input = std::move(on_input);
  impl_->directions[input].ready = impl_->tls && impl_->tls->holds_input();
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
  const ssize_t count = ::recv(impl_->socket.native_handle(), &byte, 1, MSG_PEEK);
  if (count < 0) return impl_->failure(input);
  return count == 0 ? Io::closed : Io::ok;
}

void Stream::shutdown_output() {
  if (impl_->tls) impl_->tls->say_goodbye();
  ::shutdown(impl_->socket.native_handle(), SHUT_WR);
}

Endpoint Stream::local_endpoint() const {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  ::getsockname(impl_->socket.native_handle(), reinterpret_cast<sockaddr*>(&address), &size);
  return endpoint_of(reinterpret_cast<sockaddr*>(&address));
}

std::string Stream::describe(Io result) const {
  if (result == Io::closed) return "the connection was closed";
  if (result == Io::timed_out) return "timed out";
  if (impl_ && impl_->tls) return impl_->tls->failure();
  return impl_ ? std::generic_category().message(impl_->last_errno) : "no socket could be opened";
}

}  // namespace sluice
