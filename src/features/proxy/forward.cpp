#include "features/proxy/forward.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "features/proxy/record.hpp"

namespace sluice::features::proxy {
namespace {

constexpr std::size_t head_room = 8 * 1024;
constexpr std::size_t body_room = 64 * 1024;
constexpr int most_interim_replies = 16;

constexpr Error bad_gateway{502, "bad_gateway", "the upstream gave no valid reply", Fault::upstream};
constexpr Error gateway_timeout{504, "gateway_timeout", "the upstream did not answer in time", Fault::upstream};

struct Failure {
  const Error& error() const { return timed_out ? gateway_timeout : bad_gateway; }

  std::string cause;
  bool timed_out = false;
  bool may_retry = false;  // as far as the upstream goes; the request must allow it too
};

using MaybeFailure = std::optional<Failure>;

bool is_idempotent(std::string_view method) {
  constexpr std::string_view methods[] = {"GET", "HEAD", "OPTIONS", "PUT", "DELETE"};
  return std::ranges::count(methods, method) > 0;
}

// The request goes up in a task of its own while the reply is read, since an upstream may answer before it has
// read everything. Each side reads its next piece only after writing the last, which is the back-pressure.
class Call {
 public:
  Call(Exchange& exchange, const ProxySettings& settings, const Destination& destination, UpstreamPool& pool)
      : exchange_(exchange),
        settings_(settings),
        destination_(destination),
        pool_(pool),
        record_(exchange.state<Record>()) {
    record_ = {.host = destination.host_header(), .started = Clock::now()};
  }
  ~Call() { record_.finished = Clock::now(); }

  // The body's start is read before the upstream is involved, so that a short body can be sent again, and a
  // malformed one never arrives.
  Task<std::optional<Error>> read_first_piece() {
    if (settings_.speaks_1_0 && exchange_.request.chunked) {
      const std::optional<Error> error = co_await exchange_.read_whole_body();
      if (error) co_return error;
    }
    first_piece_ = co_await exchange_.read_body();
    co_return first_piece_.error;
  }

  Task<Verdict> run() {
    const std::size_t servers = pool_.upstream().settings.servers.size();
    const std::size_t first = pool_.next_server();
    const bool repeatable = first_piece_.last && is_idempotent(exchange_.request.method);
    bool may_reuse = true;
    for (std::size_t tried = 0;;) {
      server_ = (first + tried) % servers;
      connection_ = may_reuse ? take_idle(repeatable) : nullptr;
      const bool reused = connection_ != nullptr;
      pool_.upstream().requests->add();
      MaybeFailure failure;
      if (!reused) failure = co_await connect();
      const bool sent = !failure;
      if (sent) failure = co_await exchange_heads();
      if (!failure) break;

      upload_ = {};
      if (client_error_) co_return exchange_.fail(*client_error_);
      const bool retries = failure->may_retry && (!sent || repeatable);
      // An idle connection that the server closed just as it was used says nothing against the server.
      may_reuse = !(retries && reused && !failure->timed_out);
      if (!may_reuse) continue;
      record_.add_attempt(address(), failure->error().status, exchange_.arena);
      note_failure(*failure);
      if (!retries || ++tried == servers) co_return exchange_.fail(failure->error());
    }
    const Verdict verdict = co_await relay_reply();
    co_return verdict;
  }

 private:
  const UpstreamSettings::Server& server() const { return pool_.upstream().settings.servers[server_]; }
  std::string_view address() const { return connection_ ? connection_->address : server().shown; }

  UpstreamPool::Connection take_idle(bool repeatable) {
    UpstreamPool::Connection idle = pool_.take_idle(server_);
    // A request that cannot be repeated is worth a system call to see that the connection is still open.
    while (idle && !repeatable && idle->stream.peek() != Io::would_block) idle = pool_.take_idle(server_);
    return idle;
  }

  Task<MaybeFailure> connect() {
    Dialed dialed = co_await pool_.dial(server_, settings_.connect_timeout);
    if (!dialed.stream) co_return Failure{"cannot connect: " + dialed.failure, dialed.timed_out, true};
    connection_ = std::make_unique<UpstreamConnection>(pool_, server_, std::move(dialed.stream),
                                                       server().secret ? server().shown : dialed.endpoint.text());
    co_return std::nullopt;
  }

  Task<> send_request() {
    std::string& output = connection_->output;
    RequestFraming framing;
    if (settings_.passes_body) framing = {exchange_.request.content_length, exchange_.request.chunked};
    if (framing.chunked && first_piece_.last) framing = {first_piece_.data.size()};
    output.clear();
    reusable_ = append_request_head(output, exchange_, settings_, destination_, framing);

    BodyFramer framer{framing.chunked};
    BodyPiece piece = first_piece_;
    Io written = Io::ok;
    while (!piece.error) {
      const std::string_view rest = framer.frame(output, piece.data, piece.last);
      written = co_await connection_->stream.write(output, rest, settings_.send_timeout);
      if (written != Io::ok || piece.last) break;
      output.clear();
      piece = co_await exchange_.read_body();
    }
    client_error_ = piece.error;
    reusable_ = reusable_ && written == Io::ok && !client_error_;
    send_timed_out_ = written == Io::timed_out;
    connection_->stream.restart_read_timeout(gives_up() ? Duration{0} : settings_.read_timeout);
  }

  bool gives_up() const { return client_error_ || (send_timed_out_ && !exchange_.head_sent()); }

  // As in nginx, the wait for the reply's head starts when the request has been sent.
  Task<Io> receive(std::size_t room) {
    Io result = Io::would_block;
    while (result == Io::would_block) {
      if (gives_up()) co_return Io::timed_out;
      const Duration timeout = upload_.running() && !exchange_.head_sent() ? forever : settings_.read_timeout;
      result = co_await connection_->stream.readable(timeout);
      if (result == Io::ok) result = connection_->stream.try_read(connection_->input, room);
    }
    co_return result;
  }

  Task<MaybeFailure> exchange_heads() {
    UpstreamConnection& upstream = *connection_;
    record_.connected = Clock::now();
    ++upstream.requests;
    send_timed_out_ = false;
    upload_ = send_request();
    if (!upload_.running()) upload_.result();  // so that an exception is not mistaken for silence

    for (int interim = 0; interim <= most_interim_replies;) {
      Response& reply = upstream.reply;
      reply.headers.clear();
      reply.content_length.reset();
      Parsed head;
      if (!upstream.input.empty()) {
        head = upstream.parser.parse_response_head(upstream.input.text(), exchange_.request.is_head(), exchange_.arena,
                                                   reply);
      }
      if (head.error) co_return Failure{fmt::format("invalid reply: {}", head.error->message)};
      upstream.input.consume(head.consumed);
      if (!head.complete) {
        const Io received = co_await receive(head_room);
        if (received == Io::ok) continue;
        co_return Failure{"no reply: " + upstream.stream.describe(received), received == Io::timed_out,
                          interim == 0 && upstream.input.empty()};
      }
      if (reply.status >= 200) co_return std::nullopt;
      if (reply.status == 101) co_return Failure{"invalid reply: it switched protocols unasked"};
      ++interim;
    }
    co_return Failure{"invalid reply: too many interim replies"};
  }

  Task<Verdict> relay_reply() {
    UpstreamConnection& upstream = *connection_;
    record_.head_received = Clock::now();
    record_.add_attempt(upstream.address, upstream.reply.status, exchange_.arena);
    record_.keep_fields(upstream.reply.headers, exchange_.arena);
    std::atomic<bool>& failing = pool_.upstream().failing[server_];
    if (failing.load(std::memory_order_relaxed)) failing = false;

    for (bool closed = false;;) {
      const Parsed body = upstream.parser.parse_body(upstream.input.bytes());
      if (body.error) co_return break_off({fmt::format("invalid reply: {}", body.error->message)});
      upstream.input.consume(body.consumed);
      record_.body_bytes += body.data.size();
      const bool last = body.complete || closed;
      if (!exchange_.head_sent()) adopt_reply_head(upstream.reply, exchange_, settings_, destination_);
      const bool delivered = co_await exchange_.stream(body.data, last);
      if (!delivered) co_return Verdict::drop;
      if (last) break;

      const Io received = co_await receive(body_room);
      closed = received == Io::closed && upstream.parser.body_ends_at_close();
      if (received == Io::ok || closed) continue;
      co_return break_off(
          {"the reply was cut short: " + upstream.stream.describe(received), received == Io::timed_out});
    }
    const bool clean = reusable_ && !upload_.running() && upstream.parser.keep_alive() && upstream.input.empty();
    if (clean) pool_.keep(std::move(connection_));
    co_return Verdict::respond;
  }

  // Once the head has gone out, closing without the body's end is the only way to tell the client.
  Verdict break_off(const Failure& failure) {
    if (client_error_) return exchange_.fail(*client_error_);
    note_failure(failure);
    return exchange_.fail(failure.error());
  }

  void note_failure(const Failure& failure) {
    pool_.upstream().failures->add();
    pool_.upstream().failing[server_] = true;
    exchange_.log(Level::error, fmt::format("upstream {}: {}", address(), failure.cause));
  }

  Exchange& exchange_;
  const ProxySettings& settings_;
  const Destination& destination_;
  UpstreamPool& pool_;
  Record& record_;
  BodyPiece first_piece_{.last = true};
  std::size_t server_ = 0;
  std::optional<Error> client_error_;
  bool reusable_ = false;
  bool send_timed_out_ = false;
  UpstreamPool::Connection connection_;
  Task<> upload_;  // after the connection, so that it is cancelled first
};

}  // namespace

Task<Verdict> forward(Exchange& exchange, const ProxySettings& settings, const Destination& destination,
                      UpstreamPool& pool) {
  Call call{exchange, settings, destination, pool};
  if (settings.passes_body && exchange.request.has_body()) {
    const std::optional<Error> error = co_await call.read_first_piece();
    if (error) co_return exchange.fail(*error);
  }
  if (!settings.ignores_client_abort) exchange.cancel_if_client_leaves();
  const Verdict verdict = co_await call.run();
  co_return verdict;
}

}  // namespace sluice::features::proxy
