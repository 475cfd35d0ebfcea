#include "features/proxy/http_protocol.hpp"

#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/http/url.hpp"

namespace sluice::features::proxy {
namespace {

void append_target(std::string& out, const Request& request, const ProxyUrl& proxy_url) {
  if (proxy_url.has_variables && !proxy_url.uri.empty()) {
    return append_percent_encoded(out, proxy_url.uri, unsafe_in::target);
  }
  if (proxy_url.uri.empty() && !request.rewritten) {
    out += request.target;
    return;
  }
  std::string_view path = request.uri;
  if (!proxy_url.uri.empty() && !request.rewritten_in_place && path.starts_with(*proxy_url.location_path)) {
    append_percent_encoded(out, proxy_url.uri, unsafe_in::target);
    path.remove_prefix(proxy_url.location_path->size());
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
    if (!hop_by_hop.contains(field.name) && !upstream::lists(set.replaced, field.name))
      append_field(out, field.name, field.value);
  }
}

std::optional<std::string_view> rewritten_url(std::string_view url, const RedirectRule& rule, Exchange& exchange,
                                              const ProxyUrl& proxy_url) {
  if (rule.regex) {
    if (!rule.regex->match(url, exchange)) return std::nullopt;
    return rule.replacement.render(exchange);
  }
  if (rule.is_default && proxy_url.has_variables) return std::nullopt;
  std::string_view prefix = proxy_url.text;
  if (!rule.is_default) {
    prefix = rule.prefix.render(exchange);
  } else if (proxy_url.uri.empty()) {
    prefix = exchange.arena.join({proxy_url.text, "/"});
  }
  if (!url.starts_with(prefix)) return std::nullopt;
  const std::string_view own_path = proxy_url.uri.empty() ? "/" : proxy_url.location_path.value_or("/");
  return exchange.arena.join(
      {rule.is_default ? own_path : rule.replacement.render(exchange), url.substr(prefix.size())});
}

}  // namespace

std::optional<ProxyUrl> ProxyUrl::of(std::string_view text) {
  const std::optional<UrlParts> parts = UrlParts::of(text);
  if (!parts || parts->authority.empty()) return std::nullopt;
  if (!parts->authority.starts_with("unix:")) return ProxyUrl{{parts->authority, parts->secure}, text, parts->rest};
  // A socket's path has slashes, and ends at the next colon.
  std::string_view rest = text.substr(parts->scheme.size());
  const std::string_view socket = rest.substr(0, rest.find(':', 5));
  rest.remove_prefix(std::min(socket.size() + 1, rest.size()));
  return ProxyUrl{{socket, parts->secure}, text, rest};
}

std::string_view HttpProtocol::wanted_upgrade(Exchange& exchange) const {
  const Request& request = exchange.request;
  const std::optional<std::string_view> asked = request.headers.find("Upgrade");
  if (!asked || exchange.parent || request.version < 11 || request.has_body() || settings_.speaks_1_0) return "";
  if (settings_.set_headers->upgrade) return settings_.set_headers->upgrade->render(exchange);
  // Any other protocol, such as h2c, could carry requests past this gateway's rules.
  return request.method == "GET" && equals_ignoring_case(*asked, "websocket") ? *asked : "";
}

bool HttpProtocol::append_head(std::string& out, Exchange& exchange, const upstream::RequestFraming& framing) const {
  const Request& request = exchange.request;
  const SetHeaders& set = *settings_.set_headers;
  out += request.method;
  out += url_.uri.starts_with('?') ? " /" : " ";
  append_target(out, request, url_);
  out += settings_.speaks_1_0 ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n";

  const std::string_view host = set.host ? set.host->render(exchange) : "";
  append_field(out, "Host", host.empty() ? url_.host_header() : host);
  for (const SetHeaders::Header& header : set.headers) {
    const std::string_view value = header.value.render(exchange);
    if (!value.empty()) append_field(out, header.name, value);
  }
  if (framing.content_length) {
    append_field(out, "Content-Length", std::to_string(*framing.content_length));
  } else if (framing.chunked) {
    out += "Transfer-Encoding: chunked\r\n";
  }
  if (settings_.passes_headers) append_client_fields(out, request, set);

  if (!framing.upgrade.empty()) {
    append_field(out, "Upgrade", framing.upgrade);
    out += "Connection: upgrade\r\n\r\n";
    return false;
  }
  const std::string_view options = set.connection ? set.connection->render(exchange) : "";
  const bool closes = settings_.speaks_1_0 || equals_ignoring_case(options, "close");
  // A request for trailers has to be named in Connection too.
  if (!closes && equals_ignoring_case(options, "te")) append_field(out, "Connection", options);
  out += closes ? "Connection: close\r\n\r\n" : "\r\n";
  return !closes;
}

// Location and Refresh may name the upstream, which the client cannot reach.
std::string_view HttpProtocol::value_for_client(const Field& field, Exchange& exchange) const {
  const bool is_location = equals_ignoring_case(field.name, "Location");
  if (!is_location && !equals_ignoring_case(field.name, "Refresh")) return field.value;
  std::size_t start = 0;
  if (!is_location) {
    start = lower_case(field.value).find("url=");
    if (start == std::string::npos) return field.value;
    start += 4;
  }
  for (const RedirectRule& rule : *settings_.redirects) {
    if (const auto url = rewritten_url(field.value.substr(start), rule, exchange, url_)) {
      return is_location ? exchange.absolute_url(*url) : exchange.arena.join({field.value.substr(0, start), *url});
    }
  }
  return field.value;
}

}  // namespace sluice::features::proxy
