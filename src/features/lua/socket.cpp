#include "features/lua/socket.hpp"

#include "features/lua/native.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t read_size = 4096;

Duration or_else(Duration own, Duration setting) { return own.count() > 0 ? own : setting; }

std::string cause_of(Io result, const Stream& stream) {
  if (result == Io::timed_out) return "timeout";
  return result == Io::closed ? "closed" : lower_case(stream.describe(result));
}

int give_failure(Thread& thread, std::string_view action, const std::string& cause) {
  if (thread.run.site.logs_socket_errors && cause != "closed") {
    thread.run.log(Level::error, fmt::format("lua tcp socket {} failed: {}", action, cause));
  }
  return give(thread.results, nil, cause);
}

void push_input(lua_State* state, std::string_view text, const InputCut& cut) {
  if (cut.kind != InputCut::Kind::line) return push(state, text);
  if (text.ends_with('\r')) text.remove_suffix(1);
  if (text.find('\r') == std::string_view::npos) return push(state, text);
  std::string line{text};
  std::erase(line, '\r');
  push(state, line);
}

// Waits in the pool's backlog. False if the deadline comes first.
Task<bool> wait_for_room(Pool& pool, Thread& thread, Instant deadline) {
  struct Place {
    ~Place() {
      pool.waiters.erase(entry);
      pool.wake_waiter();
    }
    Pool& pool;
    std::list<std::uint64_t>::iterator entry;
  };
  const Place place{pool, pool.waiters.insert(pool.waiters.end(), thread.id)};
  while (pool.is_full() || pool.waiters.front() != thread.id) {
    if (Clock::now() >= deadline) co_return false;
    co_await pool.vm.park(thread.id, std::chrono::ceil<Duration>(deadline - Clock::now()));
  }
  co_return true;
}

}  // namespace

// Marks one direction as in use, and keeps the socket from the collector.
class Socket::Busy {
 public:
  Busy(Socket& socket, bool& flag) : socket_(socket.shared_from_this()), flag_(flag) { flag_ = true; }
  Busy(const Busy&) = delete;
  ~Busy() {
    flag_ = false;
    // A call that was abandoned leaves the stream out of step.
    if (!has_ended) socket_->close();
  }

  bool has_ended = false;

 private:
  std::shared_ptr<Socket> socket_;
  bool& flag_;
};

std::string_view Socket::obstacle(bool reads, bool writes) const {
  if (is_connecting_) return "socket busy connecting";
  if (reads && is_reading_) return "socket busy reading";
  if (writes && is_writing_) return "socket busy writing";
  return link_ && ((reads && link_->can_read) || (writes && link_->can_write)) ? "" : "closed";
}

void Socket::adopt(Context& owner, std::shared_ptr<Link> link) {
  link_ = std::move(link);
  owner_ = &owner;
  place_ = owner.sockets.size();
  owner.sockets.push_back(this);
}

void Socket::close() {
  link_.reset();
  if (!owner_) return;
  std::vector<Socket*>& sockets = std::exchange(owner_, nullptr)->sockets;
  sockets.back()->place_ = place_;
  sockets[place_] = sockets.back();
  sockets.pop_back();
}

Task<int> Socket::connect(Thread& thread, Destination destination) {
  close();
  Busy busy{*this, is_connecting_};
  Run& run = thread.run;
  const Duration timeout = or_else(connect_timeout, run.site.connect_timeout);
  Pool& pool = run.vm().pools().named(destination.pool);
  if (!pool.size && (destination.pool_size || destination.backlog)) {
    pool.size = destination.pool_size.value_or(run.site.pool_size);
    pool.backlog = destination.backlog;
  }
  if (pool.is_full() || !pool.waiters.empty()) {
    if (pool.waiters.size() >= pool.backlog) co_return give(thread.results, nil, "too many waiting connect operations");
    const bool has_room = co_await wait_for_room(pool, thread, Clock::now() + timeout);
    if (!has_room) co_return give_failure(thread, "queued connect", "timeout");
  }
  std::shared_ptr<Link> link = pool.take();
  if (!link) {
    link = std::make_shared<Link>(pool);
    const std::shared_ptr<Dialer> dialer = run.vm().pools().dialer(destination.server, run.site.resolver);
    Dialed dialed = co_await dialer->dial(timeout);
    if (!dialed.stream) {
      co_return give_failure(thread, "connect to " + destination.server.text(),
                             dialed.timed_out ? "timeout" : lower_case(dialed.failure));
    }
    link->stream = std::move(dialed.stream);
  }
  adopt(run.context, std::move(link));
  host_ = std::move(destination.server.host);
  busy.has_ended = true;
  co_return give(thread.results, 1);
}

Task<int> Socket::shake_hands(Thread& thread, TlsContext tls, std::string name) {
  Busy busy{*this, is_connecting_};
  const std::shared_ptr<Link> link = link_;
  if (!link->stream.tls()) {
    const bool sends_name = !name.empty();
    if (!sends_name) name = host_;
    const Duration timeout = or_else(connect_timeout, thread.run.site.connect_timeout);
    const Io result = co_await link->stream.start_tls(tls, name, timeout, sends_name);
    if (result != Io::ok) co_return give_failure(thread, "TLS handshake", cause_of(result, link->stream));
  }
  busy.has_ended = true;
  co_return give(thread.results, true);
}

Task<int> Socket::send(Thread& thread, std::string data) {
  Busy busy{*this, is_writing_};
  const std::shared_ptr<Link> link = link_;
  const Io result = co_await link->stream.write(data, {}, or_else(send_timeout, thread.run.site.send_timeout));
  busy.has_ended = true;
  if (result == Io::ok) co_return give(thread.results, data.size());
  link->can_write = false;
  co_return give_failure(thread, "write", cause_of(result, link->stream));
}

int Socket::receive_at_once(lua_State* state, InputCut& cut) {
  const std::shared_ptr<Link> link = link_;
  const std::optional<InputCut::Place> place = cut.find_in(link->input.text());
  if (!place) return 0;
  push_input(state, link->input.text().substr(0, place->given), cut);
  link->input.consume(place->consumed);
  return cut.kind == InputCut::Kind::until ? 1 + give(state, nil, nil, place->reached_mark) : 1;
}

Task<int> Socket::receive(Thread& thread, InputCut cut) {
  Busy busy{*this, is_reading_};
  const std::shared_ptr<Link> link = link_;
  const Duration timeout = or_else(read_timeout, thread.run.site.read_timeout);
  Io result = Io::ok;
  int count = 0;
  while (result == Io::ok && count == 0 && link->input.text().size() <= largest_text) {
    result = co_await link->stream.read(link->input, std::max(read_size, link->input.text().size()), timeout);
    if (link != link_) result = Io::closed;
    if (result == Io::ok) count = receive_at_once(thread.results, cut);
  }
  busy.has_ended = true;
  if (count > 0) co_return count;
  const bool is_whole = result == Io::closed && cut.kind == InputCut::Kind::all;
  if (!is_whole) {
    link->can_read = result == Io::timed_out;
    count =
        give_failure(thread, "read", result == Io::ok ? "more than 64 MiB has come" : cause_of(result, link->stream));
  }
  push_input(thread.results, link->input.text(), cut);
  link->input.reset(read_size);
  co_return count + 1;
}

void Socket::keep_alive(Duration timeout, std::size_t pool_size) {
  std::shared_ptr<Link> link = link_;
  close();
  Pool& pool = link->pool;
  if (!pool.size) pool.size = pool_size;
  pool.keep(std::move(link), timeout);
}

}  // namespace sluice::features::lua
