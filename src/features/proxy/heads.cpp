#include "features/proxy/heads.hpp"

#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"

namespace sluice::features::proxy {
namespace {

void append_target(std::string& out, const Request& request, const Destination& destination) {
  if (destination.has_variables && !destination.uri.empty()) {
    return append_percent_encoded(out, destination.uri, unsafe_in::target);
  }
  if (destination.uri.empty() && !request.rewritten) {
    out += request.target;
    return;
  }
  std::string_view path = request.uri;
  if (!destination.uri.empty() && !request.rewritten_in_place && path.starts_with(*destination.location_path)) {
    append_percent_encoded(out, destination.uri, unsafe_in::target);
    path.remove_prefix(destination.location_path->size());
  } else if (!path.starts_with('/')) {
    out += '/';
  }
  const bool was_decoded = request.rewritten || request.raw_path().find('%') != std::string_view::npos;
  append_percent_encoded(out, path, was_decoded ? unsafe_in::path : unsafe_in::target);
  if (request.args.empty()) return;
  out += '?';
  append_percent_encoded(out, request.args, unsafe_in::target);
}

void append_client_fields(std::string& out, const Request& request, const SetHeaders& set) {
  const HopByHop hop_by_hop{request.headers};
  for (const Field& field : request.headers) {
    if (!hop_by_hop.contains(field.name) && !lists(set.replaced, field.name))
      append_field(out, field.name, field.value);
  }
}

std::optional<std::string_view> rewritten_url(std::string_view url, const RedirectRule& rule, Exchange& exchange,
                                              const Destination& destination) {
  if (rule.regex) {
    if (!rule.regex->match(url, exchange)) return std::nullopt;
    return rule.replacement.render(exchange);
  }
  if (rule.is_default && destination.has_variables) return std::nullopt;
  std::string_view prefix = destination.url;
  if (!rule.is_default) {
    prefix = rule.prefix.render(exchange);
  } else if (destination.uri.empty()) {
    prefix = exchange.arena.join({destination.url, "/"});
  }
  if (!url.starts_with(prefix)) return std::nullopt;
  const std::string_view own_path = destination.uri.empty() ? "/" : destination.location_path.value_or("/");
  return exchange.arena.join(
      {rule.is_default ? own_path : rule.replacement.render(exchange), url.substr(prefix.size())});
}

// Location and Refresh may name the upstream, which the client cannot reach.
std::string_view value_for_client(const Field& field, Exchange& exchange, const ProxySettings& settings,
                                  const Destination& destination) {
  const bool is_location = equals_ignoring_case(field.name, "Location");
  if (!is_location && !equals_ignoring_case(field.name, "Refresh")) return field.value;
  std::size_t start = 0;
  if (!is_location) {
    start = lower_case(field.value).find("url=");
    if (start == std::string::npos) return field.value;
    start += 4;
  }
  for (const RedirectRule& rule : *settings.redirects) {
    if (const auto url = rewritten_url(field.value.substr(start), rule, exchange, destination)) {
      return is_location ? exchange.absolute_url(*url) : exchange.arena.join({field.value.substr(0, start), *url});
    }
  }
  return field.value;
}

}  // namespace

std::optional<Destination> Destination::of(std::string_view url) {
  const bool secure = starts_with_ignoring_case(url, "https://");
  if (!secure && !starts_with_ignoring_case(url, "http://")) return std::nullopt;
  std::string_view rest = url.substr(secure ? 8 : 7);
  const bool is_unix = rest.starts_with("unix:");
  const std::string_view authority = rest.substr(0, is_unix ? rest.find(':', 5) : rest.find_first_of("/?"));
  if (authority.empty()) return std::nullopt;
  rest.remove_prefix(std::min(authority.size() + (is_unix ? 1 : 0), rest.size()));
  return Destination{.url = url, .authority = authority, .uri = rest, .secure = secure};
}

std::string_view Destination::host_header() const {
  if (authority.starts_with("unix:")) return "localhost";
  return authority.ends_with(secure ? ":443" : ":80") ? authority.substr(0, authority.rfind(':')) : authority;
}

std::string_view wanted_upgrade(Exchange& exchange, const ProxySettings& settings) {
  const Request& request = exchange.request;
  const std::optional<std::string_view> asked = request.headers.find("Upgrade");
  if (!asked || exchange.parent || request.version < 11 || request.has_body() || settings.speaks_1_0) return "";
  if (settings.set_headers->upgrade) return settings.set_headers->upgrade->render(exchange);
  // Any other protocol, such as h2c, could carry requests past this gateway's rules.
  return request.method == "GET" && equals_ignoring_case(*asked, "websocket") ? *asked : "";
}

bool append_request_head(std::string& out, Exchange& exchange, const ProxySettings& settings,
                         const Destination& destination, const RequestFraming& framing) {
  const Request& request = exchange.request;
  const SetHeaders& set = *settings.set_headers;
  out += request.method;
  out += destination.uri.starts_with('?') ? " /" : " ";
  append_target(out, request, destination);
  out += settings.speaks_1_0 ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n";

  const std::string_view host = set.host ? set.host->render(exchange) : "";
  append_field(out, "Host", host.empty() ? destination.host_header() : host);
  for (const SetHeaders::Header& header : set.headers) {
    const std::string_view value = header.value.render(exchange);
    if (!value.empty()) append_field(out, header.name, value);
  }
  if (framing.content_length) {
    append_field(out, "Content-Length", std::to_string(*framing.content_length));
  } else if (framing.chunked) {
    out += "Transfer-Encoding: chunked\r\n";
  }
  if (settings.passes_headers) append_client_fields(out, request, set);
  if (!lists(set.replaced, "Via")) out += request.version == 10 ? "Via: 1.0 sluice\r\n" : "Via: 1.1 sluice\r\n";

  if (!framing.upgrade.empty()) {
    append_field(out, "Upgrade", framing.upgrade);
    out += "Connection: upgrade\r\n\r\n";
    return false;
  }
  const bool closes =
      settings.speaks_1_0 || (set.connection && equals_ignoring_case(set.connection->render(exchange), "close"));
  out += closes ? "Connection: close\r\n\r\n" : "\r\n";
  return !closes;
}

void adopt_reply_head(const Response& reply, Exchange& exchange, const ProxySettings& settings,
                      const Destination& destination) {
  Response& response = exchange.response;
  response.status = reply.status;
  response.reason = reply.reason;
  response.is_stock = false;
  exchange.answered_by = {};
  exchange.hidden_fields.clear();
  response.content_length = reply.content_length;
  if (reply.headers.find("Content-Type")) response.headers.remove("Content-Type");
  const HopByHop hop_by_hop{reply.headers};
  for (const Field& field : reply.headers) {
    if (hop_by_hop.contains(field.name)) continue;
    if (settings.hides(field.name)) {
      exchange.hidden_fields.add(field.name, field.value);
    } else {
      response.headers.add(field.name, value_for_client(field, exchange, settings, destination));
    }
  }
}

}  // namespace sluice::features::proxy
