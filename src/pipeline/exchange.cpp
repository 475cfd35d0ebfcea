#include "sluice/pipeline/exchange.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "pipeline/exact_values.hpp"
#include "pipeline/virtual_hosts.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/text.hpp"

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

}  // namespace

Verdict Exchange::respond(int status, std::string_view text, std::string_view content_type) {
  response.status = status;
  response.reason = {};
  response.body = text;
  response.is_default_page = false;
  response.content_length.reset();
  if (status_allows_body(status)) {
    response.content_length = text.size();
    response.headers.set("Content-Type", content_type.empty() ? routing.route->settings.default_type : content_type);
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
  // The type is nginx's, because configurations choose a redirect's other headers by it.
  respond(status, "", "text/html");
  response.is_default_page = true;
  return Verdict::respond;
}

Verdict Exchange::redirect_to_folder() {
  // The location starts with exactly one slash, because "//name" would name another host.
  std::string location = "/";
  append_percent_encoded(location, request.uri.substr(std::min(request.uri.find_first_not_of('/'), request.uri.size())),
                         unsafe_in::path);
  answered_by = "trailing_slash";
  return redirect(301, arena.join({location, request.args.empty() ? "/" : "/?", request.args}));
}

Verdict Exchange::fail(const Error& cause) {
  error = cause;
  if (reply.head_sent() || cause.status == errors::client_left.status) return Verdict::drop;
  thread_local std::string message;
  message.clear();
  append_json_escaped(message, cause.message);
  respond(cause.status,
          arena.join({R"({"code":)", arena.keep_integer(cause.status), R"(,"error":")", cause.label, R"(","msg":")",
                      message, "\"}\n"}),
          json_type);
  response.is_default_page = true;
  return Verdict::respond;
}

void Exchange::negotiate_default_page() {
  if (response.status < 400 || parent || !prefers_html(request.headers)) return;
  const std::string_view phrase = reason_phrase(response.status);
  std::string detail;
  if (error && error->status == response.status && error->message != phrase)
    append_html_escaped(detail, error->message);
  constexpr std::string_view page = R"(<!DOCTYPE html>
<html lang="en">
<head><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{0} {1}</title></head>
<body><h1>{0} {1}</h1><p>{2}</p></body>
</html>
)";
  response.body = arena.keep(fmt::format(page, response.status, phrase, detail));
  response.content_length = response.body.size();
  response.headers.set("Content-Type", "text/html");
  add_vary(response.headers, "Accept");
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

std::string_view Exchange::type_by_extension() const {
  const RouteSettings& settings = routing.route->settings;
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
  routing.named_location = target;
  ++routing.internal_redirects;
  return Verdict::reroute;
}

Verdict Exchange::redirect_internally(std::string_view uri, std::string_view args) {
  request.uri = uri;
  request.args = args;
  request.rewritten = routing.may_enter_internal_locations = routing.restarts = true;
  request.rewritten_in_place = false;
  ++routing.internal_redirects;
  return Verdict::reroute;
}

std::optional<BackendOutcome> Exchange::backend_outcome() const {
  if (!backend.was_reached) return std::nullopt;
  const bool has_failed = error && (error->fault == Fault::upstream || error->fault == Fault::redis);
  return BackendOutcome{response.status, has_failed && !backend.made_reply};
}

bool Exchange::has_error_page(int status) const {
  return routing.route->error_pages && routing.may_use_error_page && routing.route->error_pages->covers(status);
}

std::optional<std::string> Exchange::query(std::string_view name) const {
  Arena scratch;
  const Value value = sole_argument(request.args, name, scratch);
  return value ? std::optional<std::string>{*value} : std::nullopt;
}

const Directive& Exchange::block() const { return *routing.route->block; }

std::string_view Exchange::id() const {
  if (parent) return parent->id();
  if (id_.empty()) id_ = {id_text_.data(), new_id().copy(id_text_.data(), id_text_.size())};
  return id_;
}

void Exchange::copy_state_to(Exchange& background) const {
  for (const Attachment& attachment : attachments_) attachment.type->copy_to(attachment.object, background);
}

std::string_view Exchange::absolute_url(std::string_view location) {
  if (!location.starts_with('/') || is_captured || !routing.route->settings.absolute_redirect) return location;
  const Endpoint& local = connection->local;
  const std::string& own_name = routing.server->name;
  const bool uses_own_name = routing.route->settings.server_name_in_redirect && !own_name.empty();
  std::string host{uses_own_name ? own_name : request.host};
  if (host.empty()) {
    host = local.address.family == IpAddress::Family::v6 ? '[' + local.address.text() + ']' : local.address.text();
  }
  const bool is_usual_port = local.port == 0 || local.port == (connection->tls ? 443 : 80);
  if (routing.route->settings.port_in_redirect && !is_usual_port) host += fmt::format(":{}", local.port);
  return arena.join({connection->tls ? "https://" : "http://", host, location});
}

bool Exchange::logs(Level level) const { return routing.route->settings.error_log->wants(level); }

void Exchange::log(Level level, std::string_view message) const {
  const ErrorLog& error_log = *routing.route->settings.error_log;
  if (!error_log.wants(level)) return;
  error_log.write(level,
                  fmt::format(R"(*{} {}, client: {}, server: {}, request: "{}", request_id: {})", connection->number,
                              message, client.text, routing.server->shown_name, request.line, id()));
}

void Exchange::reset() {
  end_handlers_.clear();
  for (; !attachments_.empty(); attachments_.pop_back()) attachments_.back().type->destroy(attachments_.back().object);
  request.reset();
  body.reset();
  response.reset();
  reply.reset();
  variables.reset();
  routing = {};
  backend = {};
  error.reset();
  answered_by = id_ = {};
  bytes = {};
  ignore_client_abort = is_in_script_ = has_asked_to_cancel_ = false;
  arena.reset();
}

}  // namespace sluice
