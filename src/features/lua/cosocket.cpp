#include "features/lua/cosocket.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t read_size = 4096;

Duration or_else(Duration own, Duration setting) { return own.count() > 0 ? own : setting; }

std::string cause_of(Io result, const Stream& stream) {
  if (result == Io::timed_out) return "timeout";
  return result == Io::closed ? "closed" : lower_case(stream.describe(result));
}

int push_failure(LightThread& thread, std::string_view action, const std::string& cause) {
  if (thread.run.location.logs_socket_errors && cause != "closed") {
    thread.run.log(Level::error, fmt::format("lua tcp socket {} failed: {}", action, cause));
  }
  return push_all(thread.results, nil, cause);
}

void push_input(lua_State* state, std::string_view text, const ReceivePattern& pattern) {
  if (pattern.kind != ReceivePattern::Kind::line) return push(state, text);
  if (text.ends_with('\r')) text.remove_suffix(1);
  if (text.find('\r') == std::string_view::npos) return push(state, text);
  std::string line{text};
  std::erase(line, '\r');
  push(state, line);
}

// Waits in the pool's backlog. Returns false if the deadline passes first.
Task<bool> wait_in_backlog(CosocketPool& pool, LightThread& thread, Instant deadline) {
  struct QueueEntry {
    ~QueueEntry() {
      pool.waiters.erase(entry);
      pool.wake_waiter();
    }
    CosocketPool& pool;
    std::list<std::uint64_t>::iterator entry;
  };
  const QueueEntry queued{pool, pool.waiters.insert(pool.waiters.end(), thread.id)};
  while (pool.is_full() || pool.waiters.front() != thread.id) {
    if (Clock::now() >= deadline) co_return false;
    co_await pool.vm.sleep_thread(thread.id, time_until(deadline));
  }
  co_return true;
}

}  // namespace

// Marks the cosocket as connecting, reading or writing for one operation, and keeps it alive meanwhile.
class Cosocket::BusyGuard {
 public:
  BusyGuard(Cosocket& socket, bool& flag) : socket_(socket.shared_from_this()), flag_(flag) { flag_ = true; }
  BusyGuard(const BusyGuard&) = delete;
  ~BusyGuard() {
    flag_ = false;
    // An aborted operation leaves the stream in an unknown state.
    if (!completed) socket_->close();
  }

  bool completed = false;

 private:
  std::shared_ptr<Cosocket> socket_;
  bool& flag_;
};

Cosocket::State Cosocket::state_for(bool reads, bool writes) const {
  if (is_connecting_) return State::busy_connecting;
  if (reads && is_reading_) return State::busy_reading;
  if (writes && is_writing_) return State::busy_writing;
  return connection_ && ((reads && connection_->can_read) || (writes && connection_->can_write)) ? State::ready
                                                                                                 : State::closed;
}

void Cosocket::attach(RequestContext& owner, std::shared_ptr<CosocketConnection> connection) {
  connection_ = std::move(connection);
  owner_ = &owner;
  index_in_owner_ = owner.sockets.size();
  owner.sockets.push_back(this);
}

void Cosocket::close() {
  connection_.reset();
  if (!owner_) return;
  std::vector<Cosocket*>& sockets = std::exchange(owner_, nullptr)->sockets;
  sockets.back()->index_in_owner_ = index_in_owner_;
  sockets[index_in_owner_] = sockets.back();
  sockets.pop_back();
}

Task<int> Cosocket::connect(LightThread& thread, Destination destination) {
  close();
  BusyGuard busy{*this, is_connecting_};
  ScriptRun& run = thread.run;
  const Duration timeout = or_else(connect_timeout, run.location.connect_timeout);
  CosocketPool& pool = run.vm().pools().named(destination.pool);
  if (!pool.size && (destination.pool_size || destination.backlog)) {
    pool.size = destination.pool_size.value_or(run.location.pool_size);
    pool.backlog = destination.backlog;
  }
  if (pool.is_full() || !pool.waiters.empty()) {
    if (pool.waiters.size() >= pool.backlog)
      co_return push_all(thread.results, nil, "too many waiting connect operations");
    const bool has_room = co_await wait_in_backlog(pool, thread, Clock::now() + timeout);
    if (!has_room) co_return push_failure(thread, "queued connect", "timeout");
  }
  std::shared_ptr<CosocketConnection> connection = pool.take();
  if (!connection) {
    connection = std::make_shared<CosocketConnection>(pool);
    const std::shared_ptr<Dialer> dialer = run.vm().pools().dialer(destination.server, run.location.resolver);
    Dialed dialed = co_await dialer->dial(timeout);
    if (!dialed.stream) {
      co_return push_failure(thread, "connect to " + destination.server.text(),
                             dialed.timed_out ? "timeout" : lower_case(dialed.failure));
    }
    connection->stream = std::move(dialed.stream);
  }
  attach(run.context, std::move(connection));
  host_ = std::move(destination.server.host);
  busy.completed = true;
  co_return push_all(thread.results, 1);
}

Task<int> Cosocket::ssl_handshake(LightThread& thread, TlsContext tls, std::string name) {
  BusyGuard busy{*this, is_connecting_};
  const std::shared_ptr<CosocketConnection> connection = connection_;
  if (!connection->stream.tls()) {
    const bool sends_name = !name.empty();
    if (!sends_name) name = host_;
    const Duration timeout = or_else(connect_timeout, thread.run.location.connect_timeout);
    const Io result = co_await connection->stream.start_tls(tls, name, timeout, sends_name);
    if (result != Io::ok) co_return push_failure(thread, "TLS handshake", cause_of(result, connection->stream));
  }
  busy.completed = true;
  co_return push_all(thread.results, true);
}

Task<int> Cosocket::send(LightThread& thread, std::string data) {
  BusyGuard busy{*this, is_writing_};
  const std::shared_ptr<CosocketConnection> connection = connection_;
  const Io result =
      co_await connection->stream.write(data, {}, or_else(send_timeout, thread.run.location.send_timeout));
  busy.completed = true;
  if (result == Io::ok) co_return push_all(thread.results, data.size());
  connection->can_write = false;
  co_return push_failure(thread, "write", cause_of(result, connection->stream));
}

int Cosocket::receive_buffered(lua_State* state, ReceivePattern& pattern) {
  const std::shared_ptr<CosocketConnection> connection = connection_;
  const std::optional<ReceivePattern::Match> match = pattern.find_in(connection->input.text());
  if (!match) return 0;
  push_input(state, connection->input.text().substr(0, match->length), pattern);
  connection->input.consume(match->consumed);
  return pattern.kind == ReceivePattern::Kind::until ? 1 + push_all(state, nil, nil, match->reached_delimiter) : 1;
}

Task<int> Cosocket::receive(LightThread& thread, ReceivePattern pattern) {
  BusyGuard busy{*this, is_reading_};
  const std::shared_ptr<CosocketConnection> connection = connection_;
  const Duration timeout = or_else(read_timeout, thread.run.location.read_timeout);
  Io result = Io::ok;
  int count = 0;
  while (result == Io::ok && count == 0 && connection->input.text().size() <= max_buffered_bytes) {
    result = co_await connection->stream.read(connection->input, std::max(read_size, connection->input.text().size()),
                                              timeout);
    if (connection != connection_) result = Io::closed;
    if (result == Io::ok) count = receive_buffered(thread.results, pattern);
  }
  busy.completed = true;
  if (count > 0) co_return count;
  const bool is_whole = result == Io::closed && pattern.kind == ReceivePattern::Kind::all;
  if (!is_whole) {
    connection->can_read = result == Io::timed_out;
    count = push_failure(thread, "read",
                         result == Io::ok ? "more than 64 MiB has come" : cause_of(result, connection->stream));
  }
  push_input(thread.results, connection->input.text(), pattern);
  connection->input.reset(read_size);
  co_return count + 1;
}

void Cosocket::keep_alive(Duration timeout, std::size_t pool_size) {
  std::shared_ptr<CosocketConnection> connection = connection_;
  close();
  CosocketPool& pool = connection->pool;
  if (!pool.size) pool.size = pool_size;
  pool.keep(std::move(connection), timeout);
}

}  // namespace sluice::features::lua
