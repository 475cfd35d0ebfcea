#include "features/lua/cosocket.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {
namespace {

constexpr std::size_t most_kept_input = 4096;

int push_failure(LightThread& thread, std::string_view action, const std::string& cause) {
  if (thread.run.location.logs_socket_errors && cause != "closed") {
    thread.run.log(Level::error, fmt::format("lua socket {} failed: {}", action, cause));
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

Cosocket::BusyGuard::BusyGuard(Cosocket& socket, Operation operation)
    : socket_(socket.shared_from_this()), is_busy_(socket.is_busy_with_[static_cast<std::size_t>(operation)]) {
  is_busy_ = true;
}

Cosocket::BusyGuard::~BusyGuard() {
  is_busy_ = false;
  // An aborted operation leaves the stream in an unknown state.
  if (!completed) socket_->close();
}

Cosocket::State Cosocket::state_for(bool reads, bool writes) const {
  const auto [is_connecting, is_writing, is_reading] = is_busy_with_;
  if (is_connecting) return State::busy_connecting;
  if (reads && is_reading) return State::busy_reading;
  if (writes && is_writing) return State::busy_writing;
  return channel_ && ((reads && channel_->can_read) || (writes && channel_->can_write)) ? State::ready : State::closed;
}

Duration Cosocket::timeout_of(Operation operation, const LocationConfig& location) const {
  const auto index = static_cast<std::size_t>(operation);
  return timeouts[index].count() > 0
             ? timeouts[index]
             : std::array{location.connect_timeout, location.send_timeout, location.read_timeout}[index];
}

void Cosocket::attach(RequestContext& owner, std::shared_ptr<Channel> channel) {
  channel_ = std::move(channel);
  owner_ = &owner;
  index_in_owner_ = owner.sockets.size();
  owner.sockets.push_back(this);
}

void Cosocket::close() {
  channel_.reset();
  if (!owner_) return;
  std::vector<Cosocket*>& sockets = std::exchange(owner_, nullptr)->sockets;
  sockets.back()->index_in_owner_ = index_in_owner_;
  sockets[index_in_owner_] = sockets.back();
  sockets.pop_back();
}

Task<int> Cosocket::dial(LightThread& thread, CosocketConnection& connection, const HostPort& server,
                         Duration timeout) {
  const std::shared_ptr<Dialer> dialer = thread.run.vm().pools().dialer(server, thread.run.location.resolver);
  const std::optional<LocalAddress> from = local_address;
  Dialed dialed = co_await dialer->dial(timeout, from ? &*from : nullptr);
  connection.tcp = std::move(dialed.stream);
  if (connection.tcp) co_return 0;
  co_return push_failure(thread, "connect to " + server.text(),
                         dialed.timed_out ? "timeout" : lower_case(dialed.failure));
}

Task<int> Cosocket::connect(LightThread& thread, Destination destination) {
  close();
  BusyGuard busy{*this, Operation::connect};
  ScriptRun& run = thread.run;
  const Duration timeout = timeout_of(Operation::connect, run.location);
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
    const Task<int> opening = destination.open ? destination.open(thread, *connection, timeout)
                                               : dial(thread, *connection, destination.server, timeout);
    const int failure_count = co_await opening;
    if (failure_count > 0) co_return failure_count;
  }
  attach(run.context, std::move(connection));
  host_ = std::move(destination.server.host);
  busy.completed = true;
  co_return push_all(thread.results, 1);
}

Task<int> Cosocket::ssl_handshake(LightThread& thread, TlsContext tls, std::string name) {
  BusyGuard busy{*this, Operation::connect};
  const std::shared_ptr<CosocketConnection> secured = connection();
  if (!secured->stream().tls()) {
    const bool sends_name = !name.empty();
    if (!sends_name) name = host_;
    const Duration timeout = timeout_of(Operation::connect, thread.run.location);
    const TlsIdentity* identity = client_certificate ? &*client_certificate : nullptr;
    const Io result = co_await secured->stream().start_tls(tls, name, timeout, sends_name, false, identity);
    if (result != Io::ok) co_return push_failure(thread, "TLS handshake", secured->cause_of(result));
  }
  busy.completed = true;
  co_return push_all(thread.results, true);
}

Task<int> Cosocket::send(LightThread& thread, std::string data) {
  BusyGuard busy{*this, Operation::write};
  const std::shared_ptr<Channel> channel = channel_;
  const Io result = co_await channel->write(data, timeout_of(Operation::write, thread.run.location));
  busy.completed = true;
  if (result == Io::ok) co_return push_all(thread.results, data.size());
  channel->can_write = channel->survives_failures();
  co_return push_failure(thread, "write", channel->cause_of(result));
}

int Cosocket::receive_buffered(lua_State* state, ReceivePattern& pattern) {
  const std::shared_ptr<Channel> channel = channel_;
  Buffer& input = channel->input();
  const std::optional<ReceivePattern::Match> match = pattern.find_in(input.text());
  if (!match) return 0;
  push_input(state, input.text().substr(0, match->length), pattern);
  input.consume(match->consumed);
  return pattern.kind == ReceivePattern::Kind::until ? 1 + push_all(state, nil, nil, match->reached_delimiter) : 1;
}

Task<int> Cosocket::receive(LightThread& thread, ReceivePattern pattern) {
  BusyGuard busy{*this, Operation::read};
  const std::shared_ptr<Channel> channel = channel_;
  const Duration timeout = timeout_of(Operation::read, thread.run.location);
  Io result = Io::ok;
  int count = 0;
  while (result == Io::ok && count == 0 && channel->input().text().size() <= max_buffered_bytes) {
    result = co_await channel->read(timeout);
    if (channel != channel_) result = Io::closed;
    if (result == Io::ok) count = receive_buffered(thread.results, pattern);
  }
  busy.completed = true;
  if (count > 0) co_return count;

  const bool is_whole = result == Io::closed && pattern.kind == ReceivePattern::Kind::all;
  if (!is_whole) {
    channel->can_read = result == Io::timed_out || channel->survives_failures();
    count = push_failure(thread, "read", result == Io::ok ? "more than 64 MiB has come" : channel->cause_of(result));
  }
  push_input(thread.results, channel->input().text(), pattern);
  channel->input().reset(most_kept_input);
  co_return count + 1;
}

void Cosocket::keep_alive(Duration timeout, std::size_t pool_size) {
  std::shared_ptr<CosocketConnection> kept = connection();
  close();
  CosocketPool& pool = kept->pool;
  if (!pool.size) pool.size = pool_size;
  pool.keep(std::move(kept), timeout);
}

}  // namespace sluice::features::lua
