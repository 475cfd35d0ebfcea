#include "upstream/attempt.hpp"

#include <fmt/core.h>

#include "sluice/net/deadline.hpp"
#include "upstream/tunnel.hpp"

namespace sluice::upstream {
namespace {

using MaybeFailure = std::optional<Failure>;

bool wants_early_hints(const Settings& settings, Exchange& exchange) {
  return settings.early_hints && std::ranges::any_of(*settings.early_hints, [&exchange](const Template& condition) {
           const std::string_view value = condition.render(exchange);
           return !value.empty() && value != "0";
         });
}

// When a body that is read at `rate` bytes a second has got this far. The first second's share needs no wait.
Instant time_to_pass_on(const Record::Try& current, std::uint64_t rate) {
  const std::chrono::duration<double> due{static_cast<double>(current.body_bytes) / static_cast<double>(rate) - 1};
  return current.head_received + std::chrono::ceil<Duration>(due);
}

bool is_buffered(const Settings& settings, std::span<const Field> fields) {
  const auto says = [fields](std::string_view value) {
    return std::ranges::any_of(fields, [value](const Field& field) {
      return equals_ignoring_case(field.name, "X-Accel-Buffering") && equals_ignoring_case(field.value, value);
    });
  };
  if (!settings.obeys_accel_buffering) return settings.buffers_reply;
  return settings.buffers_reply ? !says("no") : says("yes");
}

}  // namespace

Attempt::Attempt(const Forwarding& request, const Prepared& prepared, std::size_t server)
    : request_(request),
      prepared_(prepared),
      pool_(*prepared.pool),
      server_(server),
      try_index_(prepared.record.tries.size() - 1) {
  pool_.group().servers[server_].begin_request();
}

Attempt::~Attempt() {
  record_traffic();
  pool_.group().servers[server_].end_request();
}

void Attempt::record_traffic() {
  if (!call_) return;
  const Call::Traffic traffic = call_->traffic();
  Record::Try& own = prepared_.record.tries[try_index_];
  own.bytes_sent = traffic.sent;
  own.bytes_received = traffic.received;
}

// Each of a name's addresses that was dialled counts as a try.
void Attempt::record_addresses(const Dialed& dialed) {
  const GroupSettings::Server& server = pool_.group().settings.servers[server_];
  if (server.secret) return;
  Record& record = prepared_.record;
  Arena& arena = request_.exchange.arena;
  for (const Endpoint& failed : dialed.failed_before) {
    record.latest().address = arena.keep(failed.text());
    record.latest().status = Failure{}.error().status;
    record.begin_next_try(Clock::now());
    ++try_index_;
  }
  record.latest().address = arena.keep(dialed.has_endpoint ? dialed.endpoint.text() : server.address.host);
}

std::string_view Attempt::address() const {
  if (http2_call_) return http2_call_->peer().shown_address;
  return connection_ ? connection_->peer.shown_address : pool_.group().settings.servers[server_].shown;
}

std::optional<Error> Attempt::client_error() const {
  if (client_has_gone_) return errors::client_left;
  return call_ ? call_->body_error() : std::nullopt;
}

bool Attempt::reuse_connection(bool must_be_open) {
  if (!request_.protocol.codec()) {
    std::shared_ptr<Http2Connection> shared = pool_.find_shared(server_, prepared_.tls_identity);
    if (shared) http2_call_ = std::make_unique<Http2Call>(std::move(shared), prepared_.limits, request_.exchange.arena);
    return http2_call_ != nullptr;
  }
  do {
    connection_ = pool_.take_idle(server_, request_.protocol.codec(), prepared_.tls_identity);
  } while (connection_ && must_be_open && connection_->stream.peek() != Io::would_block);
  return connection_ != nullptr;
}

Task<MaybeFailure> Attempt::connect() { return request_.protocol.codec() ? connect_serial() : connect_shared(); }

Task<MaybeFailure> Attempt::dial(Stream& stream, Peer& peer) {
  const Settings& settings = request_.settings;
  prepared_.record.latest().address = request_.exchange.arena.keep(address());
  const LocalAddress* from = prepared_.local_address ? &*prepared_.local_address : nullptr;
  Dialed dialed = co_await pool_.dial(server_, prepared_.connect_timeout, from);
  record_addresses(dialed);
  if (!dialed.stream && dialed.is_local_failure) co_return Failure{Failure::Kind::out_of_resources, dialed.failure};
  if (!dialed.stream)
    co_return Failure{dialed.timed_out ? Failure::Kind::timeout : Failure::Kind::error,
                      "cannot connect: " + dialed.failure};
  const GroupSettings::Server& server = pool_.group().settings.servers[server_];
  stream = std::move(dialed.stream);
  peer = {server_, dialed.endpoint, std::string{prepared_.tls_identity},
          server.secret ? server.shown : dialed.endpoint.text()};
  if (settings.uses_tcp_keepalive) stream.enable_tcp_keepalive();
  if (!request_.destination.secure) co_return std::nullopt;
  const std::string name{prepared_.tls_name};
  const Io result = co_await stream.start_tls(*settings.tls->context, name, prepared_.connect_timeout,
                                              settings.tls->sends_name, !request_.protocol.codec());
  if (result == Io::ok) co_return std::nullopt;
  co_return Failure::of(result, "cannot start TLS", stream);
}

Task<MaybeFailure> Attempt::connect_serial() {
  Stream stream;
  Peer peer;
  MaybeFailure failure = co_await dial(stream, peer);
  if (!stream) co_return failure;
  connection_ = std::make_unique<Connection>(std::move(stream), request_.protocol.codec());
  connection_->peer = std::move(peer);
  co_return failure;
}

Task<MaybeFailure> Attempt::connect_shared() {
  // A server that allows few streams needs many connections, and these must not all be opened one after another.
  constexpr int most_waits = 4;
  Http2Pool& pool = pool_.http2();
  for (int waits = 0; waits < most_waits; ++waits) {
    Pending<MaybeFailure> opened;
    if (!pool.wait_for_opening(server_, prepared_.tls_identity, opened)) break;
    MaybeFailure failure = co_await opened;
    if (failure || reuse_connection(false)) co_return failure;
  }
  Http2Pool::Opening opening{pool, server_, prepared_.tls_identity};
  opening.failure = co_await open_shared();
  co_return opening.failure;
}

Task<MaybeFailure> Attempt::open_shared() {
  const Instant deadline = Clock::now() + prepared_.connect_timeout;
  Stream stream;
  Peer peer;
  MaybeFailure failure = co_await dial(stream, peer);
  if (failure) co_return failure;
  Loop& loop = request_.exchange.worker->loop();
  const GroupSettings& group = pool_.group().settings;
  const auto connection =
      Http2Connection::open(loop, std::move(stream), std::move(peer),
                            {group.requests_per_connection, group.most_idle == 0 ? Duration{0} : group.idle_timeout,
                             Clock::now() + group.longest_use});
  const Task<bool> settings = connection->wait_for_settings();
  const bool is_in_time = co_await with_deadline(loop, settings, deadline);
  if (!is_in_time) co_return Failure{Failure::Kind::timeout, "cannot start HTTP/2: timed out"};
  if (!settings.result()) co_return Failure{Failure::Kind::error, "the server does not speak HTTP/2"};
  pool_.http2().add(connection);
  http2_call_ = std::make_unique<Http2Call>(connection, prepared_.limits, request_.exchange.arena);
  co_return std::nullopt;
}

Task<MaybeFailure> Attempt::start_call() {
  Exchange& exchange = request_.exchange;
  if (!prepared_.first_piece.last) exchange.body.rewind();
  if (http2_call_) {
    start_http2_call();
  } else {
    connection_->output.clear();
    head_keeps_alive_ = request_.protocol.append_head(connection_->output, exchange, prepared_.framing);
    connection_->codec->begin_request(prepared_.framing, prepared_.framing.method == "HEAD");
    call_ = &serial_call_.emplace(*connection_, prepared_.limits, prepared_.first_piece, &exchange.body);
  }
  return call_->receive_head(exchange.arena);
}

void Attempt::start_http2_call() {
  Exchange& exchange = request_.exchange;
  Arena& arena = exchange.arena;
  const Http2Head head = request_.protocol.http2_head(exchange);
  Http2Fields fields;
  fields.add(":method", prepared_.framing.method);
  fields.add(":scheme", request_.destination.secure ? "https" : "http");
  fields.add_checked(":authority", head.authority, arena);
  fields.add(":path", head.path);
  if (const std::optional<std::uint64_t> length = prepared_.framing.content_length)
    fields.add("content-length", arena.keep_integer(static_cast<std::int64_t>(*length)));
  for (const Field& field : head.fields) fields.add_checked(field.name, field.value, arena);
  call_ = http2_call_.get();
  http2_call_->start(fields, prepared_.first_piece, &exchange.body);
}

MaybeFailure Attempt::check_diagnostics() {
  if (!connection_ || request_.settings.family != Family::cgi) return std::nullopt;
  const std::string text = connection_->codec->take_diagnostics();
  if (text.empty()) return std::nullopt;
  request_.exchange.log(Level::error, fmt::format(R"(upstream {} sent in stderr: "{}")", address(),
                                                  text.substr(0, text.find_last_not_of(" \r\n") + 1)));
  return request_.protocol.is_fatal(text) ? MaybeFailure{Failure::invalid("the application reported an error")}
                                          : std::nullopt;
}

Task<MaybeFailure> Attempt::pass_interim_replies() {
  Exchange& exchange = request_.exchange;
  Response& interim = call_->head();
  MaybeFailure failure;
  while (!failure && interim.status < 200 && interim.status != 101) {
    if (interim.status == 103 && !call_->is_sending() && wants_early_hints(request_.settings, exchange)) {
      const HopByHop hop_by_hop{interim.headers};
      interim.headers.remove_if(
          [&](const Field& field) { return hop_by_hop.contains(field.name) || request_.settings.hides(field.name); });
      const bool is_delivered = co_await exchange.stream().write_interim(interim);
      client_has_gone_ = !is_delivered && !exchange.ignore_client_abort;
      if (client_has_gone_) co_return Failure{Failure::Kind::error};
    }
    failure = co_await call_->receive_head(exchange.arena);
  }
  if (!failure && interim.status == 101 && (prepared_.framing.upgrade.empty() || call_->is_sending()))
    co_return Failure::invalid("it switched protocols unasked");
  co_return failure;
}

void Attempt::adopt_head() {
  Exchange& exchange = request_.exchange;
  const Settings& settings = request_.settings;
  Response& response = exchange.response;
  response.status = head().status;
  response.reason = head().reason;
  response.is_default_page = false;
  response.content_length = head().content_length;
  exchange.answered_by = {};
  exchange.backend.made_reply = true;
  if (response.headers.size() > 0 && head().headers.find("Content-Type")) response.headers.remove("Content-Type");
  auto* const hidden =
      static_cast<Field*>(exchange.arena.allocate(head().headers.size() * sizeof(Field), alignof(Field)));
  std::size_t hidden_count = 0;
  const HopByHop hop_by_hop{head().headers};
  for (const Field& field : head().headers) {
    if (hop_by_hop.contains(field.name)) {
      if (settings.passes_trailers && equals_ignoring_case(field.name, "Trailer"))
        response.headers.add(field.name, field.value);
    } else if (settings.hides(field.name)) {
      std::construct_at(hidden + hidden_count++, field);
    } else {
      response.headers.add(field.name, request_.protocol.value_for_client(field, exchange));
    }
  }
  response.hidden_fields = {hidden, hidden_count};
  if (settings.forces_ranges && response.status == 200 && response.content_length) {
    response.allows_ranges = true;
    response.headers.set("Accept-Ranges", "bytes");
  }
  response.expects_trailers = settings.passes_trailers && !response.content_length;
}

Task<> Attempt::switch_protocols() {
  Exchange& exchange = request_.exchange;
  exchange.response.headers.add("Upgrade", head().headers.find("Upgrade").value_or(prepared_.framing.upgrade));
  exchange.routing.status_override = 0;
  const bool is_delivered = co_await exchange.reply.write("", true);
  const std::optional<RawClient> client = exchange.stream().take_over();
  if (is_delivered && client) co_await tunnel(exchange, *client, *connection_, prepared_.limits.read_timeout);
}

Task<MaybeFailure> Attempt::relay_reply() {
  Exchange& exchange = request_.exchange;
  const Settings& settings = request_.settings;
  Record& record = prepared_.record;
  Parsed body = call_->take_body();
  if (!body.error) adopt_head();
  if (head().status == 101) {
    co_await switch_protocols();
    co_return std::nullopt;
  }
  if (!body.complete && is_buffered(settings, record.fields)) exchange.reply.enable_buffering(settings.buffering);
  const std::uint64_t read_rate =
      settings.read_rate && exchange.reply.buffers() ? parse_size(settings.read_rate->render(exchange)).value_or(0) : 0;
  while (!body.error) {
    record.latest().body_bytes += body.data.size();
    if (read_rate > 0) co_await sleep_until(exchange.worker->loop(), time_to_pass_on(record.latest(), read_rate));
    if (!body.trailers.empty()) read_trailers(body.trailers, exchange.arena, record.trailers);
    if (!body.trailers.empty() && settings.passes_trailers) exchange.response.trailers = record.trailers;
    if (body.complete) exchange.response.may_be_cut_short = call_->may_be_cut_short();
    check_diagnostics();
    const Piece piece{body.data, !call_->has_input(), body.complete};
    const bool is_delivered = co_await exchange.reply.write(piece);
    if (!is_delivered && exchange.reply.has_ended_early()) co_return std::nullopt;
    if ((client_has_gone_ = !is_delivered)) co_return Failure{Failure::Kind::error};
    if (body.complete) break;
    if (!call_->try_receive_more()) {
      // More was expected at once and has not come, so a filter must not hold the last piece any longer.
      if (!piece.flush) co_await exchange.reply.write("", false);
      MaybeFailure failure = co_await call_->receive_more();
      if (failure) co_return failure;
    }
    body = call_->take_body();
  }
  if (body.error) co_return Failure::invalid(body.error->message);
  if (head_keeps_alive_ && serial_call_->is_reusable()) {
    record_traffic();
    call_ = nullptr;
    serial_call_.reset();
    pool_.keep(std::move(connection_), record.latest().head_received);
  }
  co_return std::nullopt;
}

}  // namespace sluice::upstream
