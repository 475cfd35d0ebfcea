#include "support/backend.hpp"

#include <sys/socket.h>

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/ports.hpp"
#include "support/text.hpp"

namespace sluice::test {
namespace {

// How often an idle connection looks whether the backend is stopping.
constexpr Duration stop_check = 20ms;

}  // namespace

void Call::reply(const Response& response) {
  std::string bytes = serialize(response);
  if (request.method == "HEAD") bytes.resize(bytes.size() - response.body.size());
  send(bytes);
}

void Call::hold() {
  wait_until([this] { return backend.released_.load(); });
}

void Call::wait_until(const std::function<bool()>& condition) {
  // Outlasts the test's own waits, which then fail first and say more.
  if (!eventually([&] { return backend.stopping_ || condition(); }, 4 * patience)) throw TimedOut{"a script's wait"};
  if (backend.stopping_) throw ConnectionClosed{"the backend is stopping"};
}

void Call::stall() {
  wait_until([this] { return connection.readable() && connection.read_some().empty(); });
  close();
}

void echo(Call& call) { call.reply({.body = call.request.body.empty() ? call.request.target : call.request.body}); }

void held(Call& call) {
  call.hold();
  echo(call);
}

Script replies(Response response) {
  return [response = std::move(response)](Call& call) { call.reply(response); };
}

Script sends(std::string raw) {
  return [raw = std::move(raw)](Call& call) { call.send(raw); };
}

Script sends_and_closes(std::string raw) {
  return [raw = std::move(raw)](Call& call) {
    call.send(raw);
    call.close();
  };
}

Backend::Backend(Script script, BackendOptions options) : script_{std::move(script)}, options_{std::move(options)} {
  if (options_.port == 0) options_.port = free_port();
  listener_ = bind_socket(options_.host, options_.port);
  if (::listen(listener_.get(), SOMAXCONN) != 0) throw_errno("listen");
  acceptor_ = std::thread{[this] { accept_all(); }};
}

Backend::~Backend() { stop(); }

std::string Backend::address() const {
  return contains(options_.host, ":") ? fmt::format("[{}]:{}", options_.host, port())
                                      : fmt::format("{}:{}", options_.host, port());
}

std::string Backend::upstream(std::string_view name) const {
  return fmt::format("upstream {} {{ server {}; }}\n", name, address());
}

std::vector<Request> Backend::requests() const {
  const std::lock_guard guard{mutex_};
  return requests_;
}

Request Backend::last_request() const {
  const std::lock_guard guard{mutex_};
  if (requests_.empty()) throw std::runtime_error{"the backend has received no request"};
  return requests_.back();
}

bool Backend::receives(std::size_t count) const {
  return eventually([&] {
    const std::lock_guard guard{mutex_};
    return requests_.size() >= count;
  });
}

std::size_t Backend::open_connections() const {
  const std::lock_guard guard{mutex_};
  return open_;
}

void Backend::stop() {
  if (stopping_.exchange(true)) return;
  ::shutdown(listener_.get(), SHUT_RDWR);  // wakes accept()
  acceptor_.join();
  listener_.close();
  for (auto& server : servers_) server.join();
}

void Backend::accept_all() {
  while (!stopping_) {
    Descriptor socket{::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)};
    if (!socket) continue;
    const std::lock_guard guard{mutex_};
    ++open_;
    ++accepted_;
    servers_.emplace_back(&Backend::serve, this, std::move(socket));
  }
}

void Backend::serve(Descriptor socket) {
  try {
    Connection connection{std::move(socket)};
    if (options_.tls) connection.accept_tls(*options_.tls);
    serve_requests(connection);
  } catch (const ConnectionClosed&) {
    // A gateway may drop an upstream connection at any point.
  } catch (const std::exception& error) {
    ADD_FAILURE() << "backend: " << error.what();
  }
  const std::lock_guard guard{mutex_};
  --open_;
}

void Backend::serve_requests(Connection& connection) {
  for (int sequence = 0; connection.is_open(); ++sequence) {
    while (!stopping_ && !connection.readable(stop_check)) continue;
    if (stopping_) return;

    Call call{*this, connection, read_request_head(connection), sequence};
    if (options_.reads_body) read_body(connection, call.request);
    {
      const std::lock_guard guard{mutex_};
      requests_.push_back(call.request);
    }
    script_(call);
    if (call.request.version == "HTTP/1.0" || lowercase(call.request.header("Connection")) == "close") return;
  }
}

}  // namespace sluice::test
