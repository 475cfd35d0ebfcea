#include "server/client_connections.hpp"

#include <openssl/ssl.h>

#include "server/proxy_header_reader.hpp"
#include "server/tls_handshake.hpp"

namespace sluice {
namespace {

constexpr std::size_t most_spare_streams = 256;

// A request may already be on its way to an idle connection, and closing at once would fail it.
constexpr Duration grace_when_draining{1000};

constexpr std::string_view http2_preface = "PRI * HTTP/2.0\r\n";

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
    info.opened = Clock::now();
    owner_.metrics_.active_connections->add();
    owner_.metrics_.writing_connections->add();
  }

  ~Connection() override {
    task_ = {};
    http2_.reset();
    if (http1_) owner_.take_back(std::move(http1_));
    owner_.metrics_.active_connections->add(-1);
    if (list_ == &owner_.busy_) owner_.metrics_.writing_connections->add(-1);
  }

  void start(List::iterator place, Generation& first) {
    place_ = place;
    move_to(first);
    if (!hosts) return close();
    task_ = run();
  }

  void move_to(Generation& next) {
    const VirtualHosts* next_hosts = next.configuration().addresses.find(info.local);
    if (!next_hosts || (hosts && (next_hosts->secured_by != nullptr) != secured_)) return drain();
    // A reload that turns HTTP/2 off lets such a connection finish with the configuration that it has.
    if (http2_ && hosts->speaks_http2(hosts->default_server()) &&
        !next_hosts->speaks_http2(next_hosts->default_server()))
      return drain();
    secured_ = next_hosts->secured_by != nullptr;
    hosts = next_hosts;
    generation = Generation::Pin{next};
    // Its requests would get 421 from now on, and gRPC clients do not reconnect for that.
    if (http2_ && info.tls && hosts->find_for_tls(tls_name()).tls.client_check != info.client_check) drain();
  }

  void drain() {
    if (std::exchange(closing, true)) return;
    if (http2_) return http2_->go_away();
    if (!http1_) stream.restart_read_timeout(grace_when_draining);
  }

  void close() override {
    enter(owner_.closed_);
    owner_.sweep_.schedule();
  }

  void set_idle(bool idle) override { enter(idle ? owner_.idle_ : owner_.busy_); }

 private:
  using Ending = Http1Stream::Ending;

  std::string_view tls_name() const {
    const char* name = SSL_get_servername(info.tls, TLSEXT_NAMETYPE_host_name);
    return name ? name : "";
  }

  void enter(List& list) {
    if (list_ == &owner_.closed_) return;
    if ((list_ == &owner_.busy_) != (&list == &owner_.busy_))
      owner_.metrics_.writing_connections->add(list_ == &owner_.busy_ ? -1 : 1);
    list.splice(list.end(), *std::exchange(list_, &list), place_);
  }

  Task<> run() {
    Http1Stream::Outcome outcome{Ending::keep_alive, hosts->default_server().header_timeout,
                                 hosts->default_server().route.settings.lingering};
    try {
      if (secured_ || hosts->expects_proxy_header) outcome.ending = co_await open(outcome.keepalive_timeout);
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
        if (info.requests == 0 && may_be_http2_preface())
          outcome.ending = co_await serve_if_http2(outcome.keepalive_timeout);
        if (outcome.ending != Ending::keep_alive) break;
        if (!http1_->input().empty()) outcome = co_await http1_->serve(*this);
        if (http1_->input().empty() || outcome.ending != Ending::keep_alive) owner_.take_back(std::move(http1_));
      }
      using When = Lingering::When;
      const When when = outcome.lingering.when;
      if (outcome.ending == Ending::linger ? when != When::off
                                           : outcome.ending == Ending::close && when == When::always) {
        co_await linger(outcome.lingering);
      } else if (info.tls && outcome.ending != Ending::abort) {
        stream.shutdown_output();
      }
    } catch (const std::exception& exception) {
      log(Level::alert, "*{} the connection failed: {}", info.number, exception.what());
    }
    close();
  }

  // Reads what comes before HTTP. If the handshake agrees on HTTP/2, it serves the whole connection too.
  Task<Ending> open(Duration timeout) {
    enter(owner_.idle_);
    if (hosts->expects_proxy_header) {
      ParsedProxyHeader parsed = co_await read_proxy_header(stream, timeout);
      if (parsed.state == ParsedProxyHeader::State::invalid && owner_.complaints_.allows())
        log(Level::error, "*{} the PROXY protocol's header is missing or invalid, client: {}", info.number,
            info.remote_text);
      if (parsed.state != ParsedProxyHeader::State::complete) co_return Ending::abort;
      info.proxy_header = std::make_shared<const ProxyHeader>(std::move(parsed.header));
    }
    Io result = Io::ok;
    if (secured_) result = co_await shake_hands(timeout);
    if (result != Io::ok) co_return Ending::abort;
    if (!stream.has_negotiated_http2()) co_return Ending::keep_alive;
    co_return co_await serve_http2({});
  }

  // A client that knows in advance that the server speaks HTTP/2 starts with this, which no HTTP/1 request does.
  bool may_be_http2_preface() const {
    const std::string_view start = http1_->input().substr(0, http2_preface.size());
    return !secured_ && !start.empty() && http2_preface.starts_with(start) &&
           hosts->speaks_http2(hosts->default_server());
  }

  // Gives keep_alive if the connection turns out to be HTTP/1.
  Task<Ending> serve_if_http2(Duration timeout) {
    enter(owner_.idle_);
    for (const Instant deadline = Clock::now() + timeout;
         may_be_http2_preface() && http1_->input().size() < http2_preface.size();) {
      Io result = co_await stream.readable(time_until(deadline));
      if (result == Io::ok) result = http1_->try_receive(stream);
      if (result != Io::ok && result != Io::would_block) co_return Ending::abort;
    }
    enter(owner_.busy_);
    if (!may_be_http2_preface()) co_return Ending::keep_alive;
    // The session has taken all of the input by the time that it first waits.
    const Task<Ending> serving = serve_http2(http1_->input());
    owner_.take_back(std::move(http1_));
    co_return co_await serving;
  }

  Task<Ending> serve_http2(std::string_view received) {
    http2_ = std::make_unique<Http2Connection>(owner_.loop_, *this, owner_.spare_http2_streams_);
    const bool is_usable = co_await http2_->serve(received);
    co_return is_usable ? Ending::linger : Ending::abort;
  }

  Task<Io> shake_hands(Duration timeout) {
    Io result = Io::would_block;
    while (result == Io::would_block) {
      result = co_await stream.readable(timeout);
      if (result == Io::ok) result = stream.peek();
    }
    info.plain_http_on_tls_port = result == Io::ok && !stream.input_looks_like_tls();
    if (result != Io::ok || info.plain_http_on_tls_port) co_return result;
    result = co_await accept_tls(*this, timeout);
    if (result == Io::ok) info.tls = stream.tls();
    if (result == Io::failed)
      log(Level::info, "*{} {}, client: {}", info.number, stream.describe(result), info.remote_text);
    co_return result;
  }

  Task<> linger(Lingering lingering) {
    enter(owner_.idle_);
    stream.shutdown_output();
    const Instant deadline = Clock::now() + lingering.time;
    Buffer unwanted;
    Io result = Io::ok;
    while (result == Io::ok && Clock::now() < deadline) {
      result = co_await stream.read(unwanted, 16 * 1024, closing ? grace_when_draining : lingering.timeout);
      unwanted.consume(unwanted.text().size());
    }
  }

  ClientConnections& owner_;
  List* list_ = &owner_.busy_;
  List::iterator place_;
  bool secured_ = false;
  std::unique_ptr<Http1Stream> http1_;
  std::unique_ptr<Http2Connection> http2_;
  Task<> task_;
};

ClientConnections::ClientConnections(Loop& loop, const ServerMetrics& metrics,
                                     std::function<void(std::size_t)> on_closed)
    : loop_(loop),
      metrics_(metrics),
      on_closed_(std::move(on_closed)),
      sweep_(loop, [this] { late_sweep_.schedule(); }),
      late_sweep_(loop, [this] { destroy_closed(); }) {}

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
  if (spare_streams_.empty()) return std::make_unique<Http1Stream>(loop_, metrics_);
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
