#include "server/client_connections.hpp"

namespace sluice {
namespace {

constexpr std::size_t most_spare_streams = 256;
constexpr Duration linger_pause{5000};
constexpr Duration longest_linger{30'000};
// A request may already be on its way to an idle connection, and closing at once would fail it.
constexpr Duration grace_when_draining{1000};

std::atomic<std::uint64_t> connections_so_far{0};

}  // namespace

class ClientConnections::Connection final : public ClientConnection {
 public:
  Connection(ClientConnections& owner, Descriptor socket, const Endpoint& remote, const Endpoint& listener)
      : owner_(owner) {
    stream = Stream{owner.loop_, socket.release()};
    info = {remote, listener.address.is_wildcard() ? stream.local_endpoint() : listener, remote.address.text(),
            ++connections_so_far};
    owner_.metrics_.connections->add();
    owner_.metrics_.active_connections->add();
  }

  ~Connection() override {
    task_ = {};
    if (http1_) owner_.take_back(std::move(http1_));
    owner_.metrics_.active_connections->add(-1);
  }

  void start(List::iterator place, Generation& generation) {
    place_ = place;
    move_to(generation);
    if (!hosts_) return close();
    task_ = run();
  }

  void move_to(Generation& generation) {
    const VirtualHosts* hosts = generation.configuration().addresses.find(info.local);
    if (!hosts || (hosts_ && (hosts->secured_by != nullptr) != secured_)) return drain();
    secured_ = hosts->secured_by != nullptr;
    hosts_ = hosts;
    generation_ = Generation::Pin{generation};
  }

  void drain() {
    if (!std::exchange(closing, true) && !http1_) stream.restart_read_timeout(grace_when_draining);
  }

  void close() override {
    enter(owner_.closed_);
    owner_.sweep_.schedule();
  }

  void set_idle(bool idle) override { enter(idle ? owner_.idle_ : owner_.busy_); }

 private:
  using Ending = Http1Stream::Ending;

  void enter(List& list) {
    if (list_ != &owner_.closed_) list.splice(list.end(), *std::exchange(list_, &list), place_);
  }

  Task<> run() {
    Http1Stream::Outcome outcome{Ending::keep_alive, hosts_->default_server().header_timeout};
    try {
      if (secured_) {
        const Io result = co_await shake_hands(outcome.keepalive_timeout);
        if (result != Io::ok) outcome.ending = Ending::abort;
      }
      while (outcome.ending == Ending::keep_alive && list_ != &owner_.closed_) {
        if (!http1_) {
          enter(owner_.idle_);
          Io result = co_await stream.readable(closing ? grace_when_draining : outcome.keepalive_timeout);
          if (result != Io::ok) break;
          enter(owner_.busy_);
          http1_ = owner_.lend_http1();
          result = http1_->try_receive(stream);
          if (result != Io::ok && result != Io::would_block) break;
        }
        if (http1_->has_input()) outcome = co_await http1_->serve(*this, *generation_, *hosts_);
        if (!http1_->has_input() || outcome.ending != Ending::keep_alive) owner_.take_back(std::move(http1_));
      }
      if (outcome.ending == Ending::linger) {
        co_await linger();
      } else if (info.tls && outcome.ending != Ending::abort) {
        stream.shutdown_output();
      }
    } catch (const std::exception& exception) {
      log(Level::alert, "*{} the connection failed: {}", info.number, exception.what());
    }
    close();
  }

  Task<Io> shake_hands(Duration timeout) {
    enter(owner_.idle_);
    Io result = Io::would_block;
    while (result == Io::would_block) {
      result = co_await stream.readable(timeout);
      if (result == Io::ok) result = stream.peek();
    }
    info.plain_http_on_tls_port = result == Io::ok && !stream.input_looks_like_tls();
    if (result != Io::ok || info.plain_http_on_tls_port) co_return result;
    Task<Io> handshake = stream.accept_tls(*hosts_->default_server().tls.context, chooser(), timeout);
    result = co_await handshake;
    if (result == Io::ok) info.tls = stream.tls();
    if (result == Io::failed)
      log(Level::info, "*{} {}, client: {}", info.number, stream.describe(result), info.remote_text);
    co_return result;
  }

  Stream::ChooseTls chooser() {
    return [this](const std::string& name) {
      const ServerTls& tls = hosts_->tls_for(name);
      info.client_check = tls.client_check;
      return tls.rejects_handshake ? nullptr : tls.context.get();
    };
  }

  Task<> linger() {
    enter(owner_.idle_);
    stream.shutdown_output();
    const Instant deadline = Clock::now() + longest_linger;
    Buffer unwanted;
    Io result = Io::ok;
    while (result == Io::ok && Clock::now() < deadline) {
      result = co_await stream.read(unwanted, 16 * 1024, closing ? grace_when_draining : linger_pause);
      unwanted.consume(unwanted.text().size());
    }
  }

  ClientConnections& owner_;
  List* list_ = &owner_.busy_;
  List::iterator place_;
  Generation::Pin generation_;
  const VirtualHosts* hosts_ = nullptr;
  bool secured_ = false;
  std::unique_ptr<Http1Stream> http1_;
  Task<> task_;
};

ClientConnections::ClientConnections(Loop& loop, const ServerMetrics& metrics,
                                     std::function<void(std::size_t)> on_closed)
    : loop_(loop), metrics_(metrics), on_closed_(std::move(on_closed)), sweep_(loop, [this] { destroy_closed(); }) {}

ClientConnections::~ClientConnections() = default;

void ClientConnections::add(Descriptor socket, const Endpoint& remote, const Endpoint& listener,
                            Generation& generation) {
  if (!make_room(generation.configuration().process.worker_connections)) return on_closed_(1);
  const auto place = busy_.emplace(busy_.end(), *this, std::move(socket), remote, listener);
  place->start(place, generation);
}

bool ClientConnections::make_room(std::size_t most) {
  if (busy_.size() + idle_.size() < most) return true;
  if (complaints_.allows()) log(Level::warn, "{} worker_connections are not enough", most);
  if (idle_.empty()) return false;
  idle_.front().close();
  return true;
}

void ClientConnections::move_to(Generation& generation) {
  for (List* list : {&busy_, &idle_}) {
    for (Connection& connection : *list) connection.move_to(generation);
  }
}

void ClientConnections::drain() {
  for (List* list : {&busy_, &idle_}) {
    for (Connection& connection : *list) connection.drain();
  }
}

std::unique_ptr<Http1Stream> ClientConnections::lend_http1() {
  if (spare_streams_.empty()) return std::make_unique<Http1Stream>(metrics_);
  std::unique_ptr<Http1Stream> http1 = std::move(spare_streams_.back());
  spare_streams_.pop_back();
  return http1;
}

void ClientConnections::take_back(std::unique_ptr<Http1Stream> http1) {
  http1->recycle();
  if (spare_streams_.size() < most_spare_streams) spare_streams_.push_back(std::move(http1));
}

void ClientConnections::destroy_closed() {
  std::size_t count = 0;
  for (; !closed_.empty(); ++count) closed_.pop_front();
  on_closed_(count);
}

}  // namespace sluice
