#include "features/proxy/attempt.hpp"

#include <fmt/core.h>

#include "features/proxy/tunnel.hpp"

namespace sluice::features::proxy {
namespace {

using MaybeFailure = std::optional<Failure>;

constexpr std::size_t head_room = 8 * 1024;
constexpr std::size_t body_room = 64 * 1024;
constexpr int most_interim_replies = 16;

constexpr Error bad_gateway{502, "bad_gateway", "the upstream gave no valid reply", Fault::upstream};
constexpr Error gateway_timeout{504, "gateway_timeout", "the upstream did not answer in time", Fault::upstream};
constexpr Error overloaded{503, "overloaded", "the gateway has run out of descriptors or memory", Fault::gateway};

Failure invalid(std::string_view cause) {
  return {Failure::Kind::invalid_head, fmt::format("invalid reply: {}", cause)};
}

}  // namespace

const Error& Failure::error() const {
  return kind == Kind::own ? overloaded : kind == Kind::timeout ? gateway_timeout : bad_gateway;
}

Attempt::Attempt(const Forwarding& request, std::size_t server) : request_(request), server_(server) {
  request_.pool.upstream().servers[server_].begin_request();
}

Attempt::~Attempt() { request_.pool.upstream().servers[server_].end_request(); }

std::string_view Attempt::address() const {
  return connection_ ? connection_->address : request_.pool.upstream().settings.servers[server_].shown;
}

Failure Attempt::failure_of(Io result, std::string_view doing) const {
  return {result == Io::timed_out ? Failure::Kind::timeout : Failure::Kind::error,
          fmt::format("{}: {}", doing, connection_->stream.describe(result))};
}

bool Attempt::reuse_connection(bool must_be_open) {
  do {
    connection_ = request_.pool.take_idle(server_, request_.tls_identity);
  } while (connection_ && must_be_open && connection_->stream.peek() != Io::would_block);
  return connection_ != nullptr;
}

Task<MaybeFailure> Attempt::connect() {
  const ProxySettings& settings = request_.settings;
  Dialed dialed = co_await request_.pool.dial(server_, settings.connect_timeout);
  if (!dialed.stream && dialed.is_own_fault) co_return Failure{Failure::Kind::own, dialed.failure};
  if (!dialed.stream)
    co_return Failure{dialed.timed_out ? Failure::Kind::timeout : Failure::Kind::error,
                      "cannot connect: " + dialed.failure};
  connection_ = std::make_unique<UpstreamConnection>(request_.pool, server_, std::move(dialed), request_.tls_identity);
  if (!request_.destination.secure) co_return std::nullopt;
  const std::string name{request_.tls_name};
  const Io result = co_await connection_->stream.start_tls(*settings.tls->context, name, settings.connect_timeout,
                                                           settings.tls->sends_name);
  if (result == Io::ok) co_return std::nullopt;
  co_return failure_of(result, "cannot start TLS");
}

Task<> Attempt::send_request() {
  Exchange& exchange = request_.exchange;
  const ProxySettings& settings = request_.settings;
  std::string& output = connection_->output;
  BodyPiece piece = request_.first_piece;
  RequestFraming framing;
  if (settings.passes_body && !exchange.request.body_dropped)
    framing = {exchange.request.content_length, exchange.request.chunked};
  if (framing.chunked && piece.last) framing = {piece.data.size()};
  framing.upgrade = request_.upgrade;
  output.clear();
  reusable_ = append_request_head(output, exchange, settings, request_.destination, framing);

  BodyFramer framer{framing.chunked};
  Io written = Io::ok;
  while (!piece.error) {
    const std::string_view rest = framer.frame(output, piece.data, piece.last);
    written = co_await connection_->stream.write(output, rest, settings.send_timeout);
    if (written != Io::ok || piece.last) break;
    output.clear();
    piece = co_await exchange.read_body();
  }
  client_error_ = piece.error;
  reusable_ = reusable_ && written == Io::ok && !client_error_;
  send_timed_out_ = written == Io::timed_out;
  connection_->stream.restart_read_timeout(gives_up() ? Duration{0} : settings.read_timeout);
}

// As in nginx, the wait for the reply's head starts when the request has been sent.
Task<Io> Attempt::receive(std::size_t room) {
  Io result = Io::would_block;
  while (result == Io::would_block) {
    if (gives_up()) co_return Io::timed_out;
    const bool still_sending = upload_.running() && !request_.exchange.head_sent();
    result = co_await connection_->stream.readable(still_sending ? forever : request_.settings.read_timeout);
    if (result == Io::ok) result = connection_->stream.try_read(connection_->input, room);
  }
  co_return result;
}

Task<MaybeFailure> Attempt::exchange_heads() {
  Exchange& exchange = request_.exchange;
  UpstreamConnection& upstream = *connection_;
  ++upstream.requests;
  upload_ = send_request();
  if (!upload_.running()) upload_.result();  // so that an exception is not mistaken for silence

  for (int interim = 0; interim <= most_interim_replies;) {
    Response& reply = upstream.reply;
    reply.headers.clear();
    reply.content_length.reset();
    Parsed head;
    if (!upstream.input.empty())
      head =
          upstream.parser.parse_response_head(upstream.input.text(), exchange.request.is_head(), exchange.arena, reply);
    if (head.error) co_return invalid(head.error->message);
    upstream.input.consume(head.consumed);
    if (!head.complete) {
      const Io received = co_await receive(head_room);
      if (received == Io::ok) continue;
      Failure failure = failure_of(received, "no reply");
      failure.heard_nothing = interim == 0 && upstream.input.empty();
      co_return failure;
    }
    if (reply.status == 101 && (request_.upgrade.empty() || upload_.running()))
      co_return invalid("it switched protocols unasked");
    if (reply.status >= 200 || reply.status == 101) co_return std::nullopt;
    ++interim;
  }
  co_return invalid("too many interim replies");
}

Task<> Attempt::switch_protocols() {
  Exchange& exchange = request_.exchange;
  adopt_reply_head(reply(), exchange, request_.settings, request_.destination);
  exchange.response.headers.add("Upgrade", reply().headers.find("Upgrade").value_or(request_.upgrade));
  exchange.detours.status = 0;
  const bool delivered = co_await exchange.stream("", true);
  const std::optional<RawClient> client = exchange.take_over();
  if (delivered && client) co_await tunnel(exchange, *client, *connection_, request_.settings.read_timeout);
}

Task<MaybeFailure> Attempt::relay_reply() {
  Exchange& exchange = request_.exchange;
  UpstreamConnection& upstream = *connection_;
  if (upstream.reply.status == 101) {
    co_await switch_protocols();
    co_return std::nullopt;
  }
  for (bool closed = false;;) {
    const Parsed body = upstream.parser.parse_body(upstream.input.bytes());
    if (body.error) co_return invalid(body.error->message);
    upstream.input.consume(body.consumed);
    request_.record.body_bytes += body.data.size();
    const bool last = body.complete || closed;
    if (!exchange.head_sent()) adopt_reply_head(upstream.reply, exchange, request_.settings, request_.destination);
    if (closed) exchange.response.may_be_cut_short = upstream.stream.closed_without_notice();
    const bool delivered = co_await exchange.stream(body.data, last);
    if (!delivered) {
      client_error_ = errors::client_left;
      co_return Failure{Failure::Kind::error};
    }
    if (last) break;

    const Io received = co_await receive(body_room);
    closed = received == Io::closed && upstream.parser.body_ends_at_close();
    if (received != Io::ok && !closed) co_return failure_of(received, "the reply was cut short");
  }
  const bool clean = reusable_ && !upload_.running() && upstream.parser.keep_alive() && upstream.input.empty();
  if (clean) request_.pool.keep(std::move(connection_));
  co_return std::nullopt;
}

}  // namespace sluice::features::proxy
