#include "features/proxy/http_protocol.hpp"

#include "sluice/base/text.hpp"
#include "sluice/http/codec.hpp"
#include "sluice/http/url.hpp"

namespace sluice::features::proxy {
namespace {

void append_target(std::string& out, const Request& request, const ProxyUrl& proxy_url) {
  if (proxy_url.uri.empty()) return upstream::append_request_target(out, request);
  if (proxy_url.uri.starts_with('?')) out += '/';
  if (proxy_url.has_variables) return append_percent_encoded(out, proxy_url.uri, unsafe_in::target);
  std::string_view path = request.uri;
  if (!request.rewritten_in_place && path.starts_with(*proxy_url.location_path)) {
    append_percent_encoded(out, proxy_url.uri, unsafe_in::target);
    path.remove_prefix(proxy_url.location_path->size());
  } else if (!path.starts_with('/')) {
    out += '/';
  }
  upstream::append_path_and_query(out, path, request);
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

void ProxyUrl::bind(const Argument& written, RouteBuilder& route) {
  has_variables = false;
  location_path = route.location_path();
  if (!uri.empty() && !location_path)
    written.fail(R"("proxy_pass" cannot have a URI part in a named location or one given by a regular expression)");
}

std::string_view HttpProtocol::wanted_upgrade(Exchange& exchange) const {
  const Request& request = exchange.request;
  const std::optional<std::string_view> asked = request.headers.find("Upgrade");
  if (!asked || exchange.parent || request.version != 11 || request.has_body() ||
      settings_.version != Version::http_1_1)
    return "";
  if (settings_.set_headers->upgrade) return settings_.set_headers->upgrade->render(exchange);
  // Any other protocol, such as h2c, could carry requests past this gateway's rules.
  return request.method == "GET" && equals_ignoring_case(*asked, "websocket") ? *asked : "";
}

bool HttpProtocol::append_head(std::string& out, Exchange& exchange, const upstream::RequestFraming& framing) const {
  const Request& request = exchange.request;
  const upstream::SetHeaders& set = *settings_.set_headers;
  const bool speaks_1_0 = settings_.version == Version::http_1_0;
  out.append(framing.method).push_back(' ');
  append_target(out, request, url_);
  out += speaks_1_0 ? " HTTP/1.0\r\n" : " HTTP/1.1\r\n";

  append_field(out, "Host", set.host_for(exchange, url_.host_header()));
  if (framing.content_length) {
    append_field(out, "Content-Length", std::to_string(*framing.content_length));
  } else if (framing.chunked) {
    out += "Transfer-Encoding: chunked\r\n";
  }
  set.for_each_field(exchange, settings_.passes_headers,
                     [&out](std::string_view name, std::string_view value) { append_field(out, name, value); });

  if (!framing.upgrade.empty()) {
    append_field(out, "Upgrade", framing.upgrade);
    out += "Connection: upgrade\r\n\r\n";
    return false;
  }
  const std::string_view options = set.connection ? set.connection->render(exchange) : "";
  const bool closes = speaks_1_0 || equals_ignoring_case(options, "close");
  // A request for trailers has to be named in Connection too.
  if (!closes && equals_ignoring_case(options, "te")) append_field(out, "Connection", options);
  out += closes ? "Connection: close\r\n\r\n" : "\r\n";
  return !closes;
}

upstream::Http2Head HttpProtocol::http2_head(Exchange& exchange) const {
  upstream::Http2Head head{.authority = settings_.set_headers->host_for(exchange, url_.host_header())};
  append_target(head.path, exchange.request, url_);
  settings_.set_headers->for_each_field(
      exchange, settings_.passes_headers,
      [&head](std::string_view name, std::string_view value) { head.fields.add(name, value); });
  return head;
}

// Location, Refresh and Set-Cookie may name the upstream, which the client cannot reach.
std::string_view HttpProtocol::value_for_client(const Field& field, Exchange& exchange) const {
  if (equals_ignoring_case(field.name, "Set-Cookie")) return settings_.cookies.apply(field.value, exchange);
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
