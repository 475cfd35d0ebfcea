#include "sluice/exchange.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "pipeline/virtual_hosts.hpp"
#include "sluice/text.hpp"

namespace sluice {
namespace {

constexpr std::string_view json_type = "application/json";

}  // namespace

Verdict Exchange::respond(int status, std::string_view body, std::string_view content_type) {
  response.status = status;
  response.reason = {};
  response.body = body;
  response.content_length.reset();
  if (status_allows_body(status)) {
    response.content_length = body.size();
    response.headers.set("Content-Type", content_type.empty() ? route->settings.default_type : content_type);
  }
  return Verdict::respond;
}

Verdict Exchange::respond_data(const nlohmann::json& data, int status) {
  const std::string text = data.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return respond(status, arena.join({R"({"code":)", arena.keep_integer(status), R"(,"data":)", text, "}\n"}),
                 json_type);
}

Verdict Exchange::redirect(int status, std::string_view location) {
  response.headers.set("Location", absolute_url(location));
  return respond(status, "");
}

Verdict Exchange::fail(const Error& cause) {
  error = cause;
  if (head_sent_ || cause.status == errors::client_left.status) return Verdict::drop;
  thread_local std::string message;
  message.clear();
  append_json_escaped(message, cause.message);
  return respond(cause.status,
                 arena.join({R"({"code":)", arena.keep_integer(cause.status), R"(,"error":")", cause.label,
                             R"(","msg":")", message, "\"}\n"}),
                 json_type);
}

Verdict Exchange::fail(int status) {
  const std::string_view phrase = reason_phrase(status).empty() ? "Error" : reason_phrase(status);
  std::string label = lower_case(phrase);
  std::ranges::replace(label, ' ', '_');
  return fail({status, arena.keep(label), phrase, status < 500 ? Fault::client : Fault::gateway});
}

Task<bool> Exchange::stream(std::string_view piece, bool last) {
  if (!head_sent_) {
    for (const auto& hook : route->reply_head) hook->run(*this);
    head_sent_ = true;
  }
  return transport_.write(piece, last);
}

Task<BodyPiece> Exchange::read_body() {
  BodyPiece piece{.last = true};
  if (whole_body_) {
    piece.data = *whole_body_;
  } else {
    piece = co_await transport_.read_body();
  }
  co_return piece;
}

Task<std::optional<Error>> Exchange::read_whole_body() {
  constexpr Error too_large =
      errors::body_too_large.saying("this route reads the body whole, and takes at most 16 MiB");
  if (whole_body_) co_return std::nullopt;
  if (request.content_length.value_or(0) > largest_whole_body) co_return too_large;
  std::string body;
  BodyPiece piece;
  while (!piece.last) {
    piece = co_await transport_.read_body();
    if (piece.error) co_return piece.error;
    if (body.size() + piece.data.size() > largest_whole_body) co_return too_large;
    body += piece.data;
  }
  whole_body_ = std::move(body);
  co_return std::nullopt;
}

std::optional<std::string_view> Exchange::whole_body() const { return whole_body_; }

Value Exchange::assigned(const Variable& variable) const {
  if (parent) return parent->assigned(variable);
  for (const auto& [known, value] : assignments_) {
    if (known == &variable) return value;
  }
  return std::nullopt;
}

void Exchange::assign(const Variable& variable, std::string_view value) {
  if (parent) return parent->assign(variable, parent->arena.keep(value));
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
  if (route->settings.port_in_redirect && local.port != 0 && local.port != 80) host += fmt::format(":{}", local.port);
  return arena.join({"http://", host, location});
}

void Exchange::log(Level level, std::string_view message) const {
  const ErrorLog& error_log = *route->settings.error_log;
  if (!error_log.wants(level)) return;
  error_log.write(level, fmt::format(R"(*{} {}, client: {}, server: {}, request: "{}")", connection->number, message,
                                     client.text, server->name, request.line));
}

void Exchange::reset() {
  for (; !attachments_.empty(); attachments_.pop_back()) attachments_.back().destroy(attachments_.back().object);
  assignments_.clear();
  whole_body_.reset();
  request.headers.clear();
  request = {.headers = std::move(request.headers)};
  response.headers.clear();
  response = {.headers = std::move(response.headers)};
  captures = {};
  error.reset();
  bytes_received = bytes_sent = body_bytes_sent = 0;
  head_sent_ = may_enter_internal_locations = false;
  arena.reset();
}

}  // namespace sluice
