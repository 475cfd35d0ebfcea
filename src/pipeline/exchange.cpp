#include "sluice/pipeline/exchange.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "pipeline/exact_values.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/reply_tap.hpp"

namespace sluice {
namespace {

constexpr std::string_view json_type = "application/json";

// OpenSSL makes a system call for each draw, so one draw serves many requests.
std::string new_id() {
  constexpr std::size_t size = 16;
  thread_local std::string spare;
  if (spare.empty()) spare = random_bytes(256 * size);
  std::string id = to_hex(std::string_view{spare}.substr(spare.size() - size));
  spare.resize(spare.size() - size);
  return id;
}

Task<bool> refuse_piece() { co_return false; }

}  // namespace

Verdict Exchange::respond(int status, std::string_view body, std::string_view content_type) {
  response.status = status;
  response.reason = {};
  response.body = body;
  response.is_stock = false;
  response.content_length.reset();
  if (status_allows_body(status)) {
    response.content_length = body.size();
    response.headers.set("Content-Type", content_type.empty() ? route->settings.default_type : content_type);
  }
  return Verdict::respond;
}

Verdict Exchange::respond_data(const nlohmann::json& data, int status) {
  return respond_data_text(json_text(data), status);
}

Verdict Exchange::respond_data_text(std::string_view text, int status) {
  return respond(status, arena.join({R"({"code":)", arena.keep_integer(status), R"(,"data":)", text, "}\n"}),
                 json_type);
}

Verdict Exchange::redirect(int status, std::string_view location) {
  response.headers.set("Location", absolute_url(location));
  respond(status, "");
  response.is_stock = true;
  return Verdict::respond;
}

Verdict Exchange::redirect_to_folder() {
  // One slash, since "//name" would be another host.
  std::string location = "/";
  append_percent_encoded(location, request.uri.substr(std::min(request.uri.find_first_not_of('/'), request.uri.size())),
                         unsafe_in::path);
  answered_by = "trailing_slash";
  return redirect(301, arena.join({location, request.args.empty() ? "/" : "/?", request.args}));
}

Verdict Exchange::fail(const Error& cause) {
  error = cause;
  if (head_sent_ || cause.status == errors::client_left.status) return Verdict::drop;
  thread_local std::string message;
  message.clear();
  append_json_escaped(message, cause.message);
  respond(cause.status,
          arena.join({R"({"code":)", arena.keep_integer(cause.status), R"(,"error":")", cause.label, R"(","msg":")",
                      message, "\"}\n"}),
          json_type);
  response.is_stock = true;
  return Verdict::respond;
}

Verdict Exchange::refuse_method(std::string_view allowed) {
  response.headers.set("Allow", allowed);
  return fail(errors::method_not_allowed);
}

Verdict Exchange::fail(int status) {
  const std::string_view phrase = reason_phrase(status).empty() ? "Error" : reason_phrase(status);
  std::string label = lower_case(phrase);
  std::ranges::replace(label, ' ', '_');
  return fail({status, arena.keep(label), phrase, status < 500 ? Fault::client : Fault::gateway});
}

void Exchange::replace_reply(int status) {
  head_sent_ = false;
  response.headers.clear();
  fail(status);
  reply_is_replaced_ = true;
}

Task<bool> Exchange::stream(std::string_view piece, bool last) {
  if (!tap_) return send(piece, last);
  head_sent_ = true;
  return tap_->write(piece, last);
}

Task<bool> Exchange::send(std::string_view piece, bool last) {
  if (!head_written_) {
    if (detours.status != 0 && !response.is_stock) {
      response.status = detours.status;
      response.reason = {};
    }
    for (const auto& hook : route->reply_head) hook->run(*this);
    head_sent_ = head_written_ = true;
    if (reply_is_replaced_) return transport_.write(response.body, true);
  }
  return reply_is_replaced_ ? refuse_piece() : transport_.write(piece, last);
}

std::string_view Exchange::type_by_extension() const {
  const RouteSettings& settings = route->settings;
  const std::string_view name = request.uri.substr(request.uri.rfind('/') + 1);
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || dot == 0) return settings.default_type;
  const auto type = settings.types->find(lower_case(name.substr(dot + 1)));
  return type == settings.types->end() ? settings.default_type : type->second;
}

Verdict Exchange::redirect_internally(std::string_view target) {
  if (!target.starts_with('@')) {
    const std::string_view uri = take_until(target, '?');
    return redirect_internally(uri, target);
  }
  detours.named_location = target;
  ++detours.redirects;
  return Verdict::reroute;
}

Verdict Exchange::redirect_internally(std::string_view uri, std::string_view args) {
  request.uri = uri;
  request.args = args;
  request.rewritten = may_enter_internal_locations = detours.restarts = true;
  request.rewritten_in_place = false;
  ++detours.redirects;
  return Verdict::reroute;
}

std::optional<Exchange::Outcome> Exchange::outcome() const {
  if (!was_forwarded) return std::nullopt;
  return Outcome{response.status, error && (error->fault == Fault::upstream || error->fault == Fault::redis)};
}

bool Exchange::has_error_page(int status) const {
  return route->error_pages && !detours.in_error_page && route->error_pages->covers(status);
}

bool Exchange::may_be_replayed() const { return route->error_pages && route->error_pages->may_replay(); }

std::optional<std::string> Exchange::query(std::string_view name) const {
  Arena scratch;
  const Value value = sole_argument(request.args, name, scratch);
  return value ? std::optional<std::string>{*value} : std::nullopt;
}

const Directive& Exchange::block() const { return *route->block; }

std::string_view Exchange::id() const {
  if (parent) return parent->id();
  if (id_.empty()) id_ = new_id();
  return id_;
}

Task<BodyPiece> Exchange::read_body() {
  BodyPiece piece{.last = true};
  if (!whole_bodies_.empty()) {
    piece.data = whole_bodies_.front();
  } else if (body_is_lost_) {
    piece.error = errors::body_lost;
  } else {
    body_is_spent_ = true;
    piece = co_await transport_.read_body();
  }
  co_return piece;
}

Task<std::optional<Error>> Exchange::read_whole_body() {
  constexpr Error too_large =
      errors::body_too_large.saying("this route reads the body whole, and takes at most 16 MiB");
  if (request.body_dropped && whole_bodies_.empty()) whole_bodies_.emplace_front();
  if (!whole_bodies_.empty()) co_return std::nullopt;
  if (body_is_spent_ && request.has_body()) co_return errors::body_lost;
  if (request.content_length.value_or(0) > largest_whole_body) co_return too_large;
  std::string body;
  BodyPiece piece;
  body_is_spent_ = body_is_lost_ = true;
  while (!piece.last) {
    piece = co_await transport_.read_body();
    if (piece.error) co_return piece.error;
    if (body.size() + piece.data.size() > largest_whole_body) co_return too_large;
    body += piece.data;
  }
  whole_bodies_.push_front(std::move(body));
  body_is_spent_ = body_is_lost_ = false;
  co_return std::nullopt;
}

std::optional<std::string_view> Exchange::whole_body() const {
  return whole_bodies_.empty() ? Value{} : whole_bodies_.front();
}

void Exchange::replace_body(std::string body) {
  request.content_length = body.size();
  request.chunked = request.body_dropped = false;
  request.headers.remove("Transfer-Encoding");
  request.headers.set("Content-Length", arena.keep_integer(static_cast<std::int64_t>(body.size())));
  whole_bodies_.push_front(std::move(body));
}

Value Exchange::assigned(const Variable& variable) const {
  if (parent && !is_captured) return parent->assigned(variable);
  for (const auto& [known, value] : assignments_) {
    if (known == &variable) return value;
  }
  return std::nullopt;
}

void Exchange::assign(const Variable& variable, std::string_view value) {
  if (parent && !is_captured) return parent->assign(variable, parent->arena.keep(value));
  for (auto& [known, old_value] : assignments_) {
    if (known != &variable) continue;
    old_value = value;
    return;
  }
  assignments_.emplace_back(&variable, value);
}

std::string_view Exchange::absolute_url(std::string_view location) {
  if (!location.starts_with('/') || !route->settings.absolute_redirect) return location;
  const Endpoint& local = connection->local;
  std::string host{request.host};
  if (host.empty()) {
    host = local.address.family == IpAddress::Family::v6 ? '[' + local.address.text() + ']' : local.address.text();
  }
  const bool is_usual_port = local.port == 0 || local.port == (connection->tls ? 443 : 80);
  if (route->settings.port_in_redirect && !is_usual_port) host += fmt::format(":{}", local.port);
  return arena.join({connection->tls ? "https://" : "http://", host, location});
}

void Exchange::log(Level level, std::string_view message) const {
  const ErrorLog& error_log = *route->settings.error_log;
  if (!error_log.wants(level)) return;
  error_log.write(level, fmt::format(R"(*{} {}, client: {}, server: {}, request: "{}", request_id: {})",
                                     connection->number, message, client.text, server->shown_name, request.line, id()));
}

void Exchange::reset() {
  for (; !attachments_.empty(); attachments_.pop_back()) attachments_.back().destroy(attachments_.back().object);
  assignments_.clear();
  whole_bodies_.clear();
  request.headers.clear();
  request = {.headers = std::move(request.headers)};
  response.headers.clear();
  response = {.headers = std::move(response.headers)};
  hidden_fields.clear();
  captures = {};
  error.reset();
  bytes_received = bytes_sent = body_bytes_sent = 0;
  head_sent_ = head_written_ = body_is_spent_ = body_is_lost_ = is_in_script_ = reply_is_replaced_ = false;
  may_enter_internal_locations = is_seen_through = was_forwarded = is_order = false;
  checked_by = 0;
  answered_by = {};
  detours = {};
  id_.clear();
  arena.reset();
}

}  // namespace sluice
