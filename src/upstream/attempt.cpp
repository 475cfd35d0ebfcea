#include "upstream/attempt.hpp"

#include <fmt/core.h>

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
    : request_(request), prepared_(prepared), server_(server) {
  request_.pool.group().servers[server_].begin_request();
}

Attempt::~Attempt() { request_.pool.group().servers[server_].end_request(); }

std::string_view Attempt::address() const {
  return connection_ ? connection_->shown_address : request_.pool.group().settings.servers[server_].shown;
}

std::optional<Error> Attempt::client_error() const {
  if (client_has_gone_) return errors::client_left;
  return call_ ? call_->body_error() : std::nullopt;
}

bool Attempt::reuse_connection(bool must_be_open) {
  do {
    connection_ = request_.pool.take_idle(server_, request_.protocol.codec(), prepared_.tls_identity);
  } while (connection_ && must_be_open && connection_->stream.peek() != Io::would_block);
  return connection_ != nullptr;
}

Task<MaybeFailure> Attempt::connect() {
  const Settings& settings = request_.settings;
  Dialed dialed = co_await request_.pool.dial(server_, settings.connect_timeout);
  if (!dialed.stream && dialed.is_local_failure) co_return Failure{Failure::Kind::out_of_resources, dialed.failure};
  if (!dialed.stream)
    co_return Failure{dialed.timed_out ? Failure::Kind::timeout : Failure::Kind::error,
                      "cannot connect: " + dialed.failure};
  const GroupSettings::Server& server = request_.pool.group().settings.servers[server_];
  connection_ = std::make_unique<Connection>(std::move(dialed.stream), request_.protocol.codec());
  connection_->server = server_;
  connection_->endpoint = dialed.endpoint;
  connection_->tls_identity = prepared_.tls_identity;
  connection_->shown_address = server.secret ? server.shown : dialed.endpoint.text();
  if (!request_.destination.secure) co_return std::nullopt;
  const std::string name{prepared_.tls_name};
  const Io result = co_await connection_->stream.start_tls(*settings.tls->context, name, settings.connect_timeout,
                                                           settings.tls->sends_name);
  if (result == Io::ok) co_return std::nullopt;
  co_return Failure::of(result, "cannot start TLS", connection_->stream);
}

Task<MaybeFailure> Attempt::start_call() {
  Exchange& exchange = request_.exchange;
  connection_->output.clear();
  head_keeps_alive_ = request_.protocol.append_head(connection_->output, exchange, prepared_.framing);
  connection_->codec->begin_request(prepared_.framing, exchange.request.is_head());
  if (!prepared_.first_piece.last) exchange.body.rewind();
  call_.emplace(*connection_, request_.settings.limits, prepared_.first_piece, &exchange.body);
  return call_->receive_head(exchange.arena);
}

Task<MaybeFailure> Attempt::pass_interim_replies() {
  Exchange& exchange = request_.exchange;
  Response& interim = connection_->head;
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
    co_return Failure{Failure::Kind::invalid_head, "invalid reply: it switched protocols unasked"};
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
  response.expects_trailers = settings.passes_trailers && !response.content_length;
}

Task<> Attempt::switch_protocols() {
  Exchange& exchange = request_.exchange;
  exchange.response.headers.add("Upgrade", head().headers.find("Upgrade").value_or(prepared_.framing.upgrade));
  exchange.routing.status_override = 0;
  const bool is_delivered = co_await exchange.reply.write("", true);
  const std::optional<RawClient> client = exchange.stream().take_over();
  if (is_delivered && client) co_await tunnel(exchange, *client, *connection_, request_.settings.limits.read_timeout);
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
  while (!body.error) {
    record.body_bytes += body.data.size();
    if (!body.trailers.empty()) read_trailers(body.trailers, exchange.arena, record.trailers);
    if (!body.trailers.empty() && settings.passes_trailers) exchange.response.trailers = record.trailers;
    if (body.complete) exchange.response.may_be_cut_short = call_->may_be_cut_short();
    const Piece piece{body.data, !connection_->stream.has_input(), body.complete};
    const bool is_delivered = co_await exchange.reply.write(piece);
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
  if (body.error) co_return Failure{Failure::Kind::invalid_head, fmt::format("invalid reply: {}", body.error->message)};
  if (head_keeps_alive_ && call_->is_reusable()) {
    call_.reset();
    request_.pool.keep(std::move(connection_));
  }
  co_return std::nullopt;
}

}  // namespace sluice::upstream
