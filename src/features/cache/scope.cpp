#include "features/cache/scope.hpp"

#include <algorithm>

#include <openssl/ssl.h>

#include "sluice/base/crypto.hpp"
#include "sluice/http/credentials.hpp"
#include "sluice/http/proxy_protocol.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/field_variables.hpp"

namespace sluice::features::cache {
namespace {

constexpr std::string_view waiting_room_cookies = "sluice_room_*";

// Scripts in the browser set these for analytics and advertising, and backends do not read them. No prefix here may be
// the start of an application's own name, as "_gat" is of "_gateway_session".
constexpr std::string_view analytics_cookies =
    "_ga,_ga_*,_gid,_gat,_gat_*,_gac_*,_gcl_*,__gads,__gpi,__utma,__utmb,__utmc,__utmt,__utmv,__utmz,_dc_gtm_*,_fbp,_"
    "fbc,"
    "_hjSession_*,_hjSessionUser_*,_pk_id.*,_pk_ses.*,_pk_ref.*,_clck,_clsk,_uetsid,_uetvid,_ym_uid,_ym_d,_ym_isad,_"
    "ttp,"
    "_pin_unauth,__hstc,__hssc,__hssrc,hubspotutk,ajs_anonymous_id,ajs_user_id,Hm_lvt_*,Hm_lpvt_*,__cf_bm,_cfuvid";

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// An authenticating proxy in front of the gateway names the user in a header such as X-Forwarded-User.
bool identifies_user(std::string_view field) {
  constexpr std::string_view words[] = {"-user", "-cert", "-oidc", "-principal", "-email", "-identity"};
  const std::string name = lower_case(field);
  return !name.ends_with("-user-agent") &&
         std::ranges::any_of(words, [&name](std::string_view word) { return contains(name, word); });
}

bool is_user_variable(const Variable& variable) {
  constexpr std::string_view names[] = {"jwt_claim_sub",
                                        "api_key_name",
                                        "consumer",
                                        "remote_user",
                                        "ssl_client_fingerprint",
                                        "ssl_client_s_dn",
                                        "ssl_client_serial",
                                        "ssl_client_raw_cert",
                                        "ssl_client_escaped_cert",
                                        "proxy_protocol_tlv_ssl_cn"};
  if (std::ranges::count(names, variable.name) > 0) return true;
  // A parameter such as "page_token", a cookie such as "lang" or a header such as X-Sort-Key identifies no user.
  const std::string name = lower_case(variable.name);
  if (contains(name, "key") && !contains(name, "api")) return false;
  if (name.starts_with("cookie_")) return names_a_credential(std::string_view{name}.substr(7));
  return name.starts_with("http_") && (variable.sources & source::credential);
}

// These common headers never identify a user, so the slower checks skip them.
bool is_common_header(std::string_view name) {
  return equals_ignoring_case(name, "User-Agent") || starts_with_ignoring_case(name, "Accept") ||
         equals_ignoring_case(name, "Connection") || equals_ignoring_case(name, "Referer") ||
         starts_with_ignoring_case(name, "If-") || starts_with_ignoring_case(name, "Sec-Fetch-");
}

// The origin builds its redirects and links from these X-Forwarded- headers.
bool describes_original_url(std::string_view name) {
  constexpr std::string_view start = "X-Forwarded-";
  constexpr std::string_view ends[] = {"Proto", "Scheme", "Ssl", "Host", "Port", "Prefix"};
  return starts_with_ignoring_case(name, start) && std::ranges::any_of(ends, [&](std::string_view end) {
           return equals_ignoring_case(name.substr(start.size()), end);
         });
}

// Only "proto" and "host" are taken from Forwarded, because its other parameters differ for every client.
void add_forwarded(std::string_view value, std::string& forwarding) {
  for (std::string_view rest = take_until(value, ','); !rest.empty();) {
    const std::string_view pair = trim(take_until(rest, ';'));
    if (starts_with_ignoring_case(pair, "proto=") || starts_with_ignoring_case(pair, "host="))
      forwarding.append(pair) += '\r';
  }
}

// The gateways of a fleet may listen on different ports, so Host's port counts only if it is not the local port.
void add_port(std::string_view host, const Exchange& exchange, std::string& forwarding) {
  const std::string_view port = host.substr(std::min(host.size(), exchange.request.host.size() + 1));
  if (!port.empty() && parse_integer<std::uint16_t>(port) != exchange.connection->local.port)
    forwarding.append(port) += '\r';
}

// A load balancer's PROXY header may carry the client's certificate, or name its network in a TLV of its own.
void add_tlvs(std::string_view tlvs, std::string& credentials, std::string& forwarding) {
  constexpr std::uint8_t ssl = 0x20;
  constexpr std::uint8_t common_name = 0x22;
  constexpr std::size_t ssl_prefix_size = 5;
  constexpr int certificate_flags = 0x06;
  if (const std::string_view tls = find_tlv(tlvs, ssl).value_or(""); tls.size() >= ssl_prefix_size) {
    forwarding += "tls\r";
    if ((tls[0] & certificate_flags) != 0)
      credentials += "certificate " + to_hex(tls.substr(1, 4)) +
                     to_hex(find_tlv(tls.substr(ssl_prefix_size), common_name).value_or(""));
  }
  for (std::uint8_t custom = 0xe0; custom <= 0xef; ++custom) {
    if (const auto value = find_tlv(tlvs, custom)) forwarding += std::to_string(custom) + to_hex(*value) + '\r';
  }
}

// Identifies the enclosing server. Servers that share a name on different ports are told apart by their order.
std::string server_id(const Directive& block) {
  const Directive* server = block.enclosing("server");
  if (!server) return "";
  const auto name_of = [](const Directive* one) {
    return one->value("server_name") ? one->value("server_name")->text() : "";
  };
  const Directives all = server->parent->all("server");
  const auto earlier = std::count_if(all.begin(), std::ranges::find(all, server),
                                     [&](const Directive* other) { return name_of(other) == name_of(server); });
  return std::to_string(earlier) + name_of(server);
}

// Identifies what makes a route's replies. An entry holds the headers as these directives left them, and a branch may
// take the same URL to another place.
std::string origin_id(const RouteBuilder& route) {
  const Directive& block = route.block();
  std::string settings;
  const auto add = [&settings](const Directive& directive) {
    for (const Argument& word : directive.args) settings += word.shown() + ' ';
    settings += directive.name + ';';
  };
  for (const std::string_view prefix : cached_protocols) {
    if (!route.content_block().find(std::string{prefix} + "pass")) continue;
    for (const char* rest : {"hide_header", "pass_header", "redirect"}) {
      for (const Directive* directive : block.inherited_all(std::string{prefix} + rest)) add(*directive);
    }
  }
  if (&block != &route.whole_block() && (&block == &route.content_block() || block.find("root"))) add(block);
  return server_id(block) + (settings.empty() ? "" : ' ' + to_hex(sha256(settings).substr(0, 8)));
}

// Describes the subrequest, rewrite or internal redirect that led here. Variables such as $request_uri keep the
// client's values through all three, so the key alone cannot tell them apart.
std::string_view internal_route(Exchange& exchange) {
  const Request& request = exchange.request;
  const Routing& routing = exchange.routing;
  Arena& arena = exchange.arena;
  if (exchange.parent) return arena.join({"subrequest ", request.uri, "?", request.args});
  if (routing.internal_redirects == 0 && !request.rewritten) return "";
  // The query that the client sent is left out, because the key decides whether that matters.
  const bool has_own_query =
      request.args == request.target.substr(std::min(request.raw_path().size() + 1, request.target.size()));
  const std::string_view rewritten =
      request.rewritten ? arena.join({request.uri, "?", has_own_query ? "" : request.args}) : "";
  if (routing.internal_redirects == 0) return arena.join({"rewrite ", rewritten});
  const Directive& block = exchange.block();
  const std::string_view location = block.args.empty() ? "" : std::string_view{block.args.back().text()};
  const std::string_view how = routing.in_error_page ? arena.keep_integer(routing.status_override) : "redirect";
  if (location.starts_with('@')) return arena.join({how, " ", location, rewritten});
  return arena.join({how, " ", request.uri, "?", request.args});
}

}  // namespace

struct ScopeRules::Identifiers {
  std::string_view authorization;
  std::string credentials;  // This holds every credential except Authorization.
  // This holds what proxies in front say about the request. It separates replies as Vary would.
  std::string forwarding;
};

ScopeRules::ScopeRules(const Policy& policy, const RouteBuilder& route)
    : scope_prefixes_{"http " + origin_id(route) + ' ', "https " + origin_id(route) + ' '},
      key_separates_users_(policy.key_separates_users),
      key_has_query_((policy.key.sources() & source::query) != 0) {
  for (const Template::Part& part : policy.key.parts()) {
    if (!part.variable) continue;
    const std::string& name = part.variable->name;
    if (is_user_variable(*part.variable)) user_variables_.push_back(part.variable);
    if (name.starts_with("http_")) fields_in_key_.push_back(name.substr(5));
    if (name.starts_with("arg_")) parameters_in_key_.push_back(name.substr(4));
    if (name.starts_with("cookie_")) ignored_cookies_.push_back(name.substr(7));
  }

  for (std::string_view rest : {analytics_cookies, waiting_room_cookies, std::string_view{policy.ignored_cookies}}) {
    while (!rest.empty()) ignored_cookies_.emplace_back(trim(take_until(rest, ',')));
  }
}

bool ScopeRules::key_has_field(std::string_view name) const {
  return std::ranges::any_of(fields_in_key_,
                             [name](const std::string& own) { return is_field_of_variable(name, own); });
}

bool ScopeRules::key_identifies_user(Exchange& exchange) const {
  return std::ranges::any_of(user_variables_,
                             [&exchange](const Variable* one) { return !one->read(exchange).value_or("").empty(); });
}

bool ScopeRules::key_has_token_subject(Exchange& exchange) const {
  return !bearer_token(exchange.request.headers).empty() &&
         std::ranges::any_of(user_variables_, [&exchange](const Variable* one) {
           return one->name == "jwt_claim_sub" && one->read(exchange);
         });
}

void ScopeRules::add_cookies(const Headers& headers, Identifiers& identifiers) const {
  for_each_cookie(headers, [&](std::string_view name, std::string_view value) {
    const auto matches = [name](std::string_view ignored) {
      return ignored.ends_with('*') ? name.starts_with(ignored.substr(0, ignored.size() - 1)) : name == ignored;
    };
    if (std::ranges::none_of(ignored_cookies_, matches))
      identifiers.credentials.append(name).append("=").append(value) += ';';
  });
}

ScopeRules::Identifiers ScopeRules::identifiers_in(Exchange& exchange) const {
  const Request& request = exchange.request;
  Identifiers identifiers;
  bool has_cookies = false;
  for (const Field& field : request.headers) {
    if (equals_ignoring_case(field.name, "Host")) {
      add_port(field.value, exchange, identifiers.forwarding);
    } else if (is_common_header(field.name)) {
      continue;
    } else if (equals_ignoring_case(field.name, "Forwarded")) {
      add_forwarded(field.value, identifiers.forwarding);
    } else if (equals_ignoring_case(field.name, "Authorization")) {
      identifiers.authorization = field.value.empty() ? " " : field.value;
    } else if (equals_ignoring_case(field.name, "Cookie")) {
      has_cookies = true;
    } else if (describes_original_url(field.name) || (identifies_user(field.name) && !names_a_credential(field.name))) {
      identifiers.forwarding.append(lower_case(field.name)).append(":").append(field.value) += '\r';
    } else if (names_a_credential(field.name) && !key_has_field(field.name)) {
      identifiers.credentials.append(lower_case(field.name)).append(":").append(field.value) += '\r';
    }
  }
  if (has_cookies) add_cookies(request.headers, identifiers);
  for (std::string_view rest = key_has_query_ ? "" : request.args; !rest.empty();) {
    const std::string_view pair = take_until(rest, '&');
    const std::string_view name = pair.substr(0, pair.find('='));
    if (names_a_credential(name) && std::ranges::count(parameters_in_key_, name) == 0)
      identifiers.credentials.append(pair) += '\r';
  }
  if (X509* certificate = exchange.connection->tls ? SSL_get0_peer_certificate(exchange.connection->tls) : nullptr) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    X509_digest(certificate, EVP_sha256(), digest, &size);
    identifiers.credentials += "certificate " + to_hex({reinterpret_cast<const char*>(digest), size});
  }
  if (const ProxyHeader* proxied = exchange.connection->proxy_header.get())
    add_tlvs(proxied->tlvs, identifiers.credentials, identifiers.forwarding);
  return identifiers;
}

RequestScope ScopeRules::of(Exchange& exchange) const {
  const Identifiers identifiers = identifiers_in(exchange);
  Arena& arena = exchange.arena;
  RequestScope request_scope{
      .scope = arena.join({scope_prefixes_[exchange.connection->tls ? 1 : 0], exchange.request.host})};
  if (const std::string_view route = internal_route(exchange); !route.empty() || !identifiers.forwarding.empty()) {
    request_scope.scope = arena.join({request_scope.scope, "\n", identifiers.forwarding, "\n", route});
  }
  // The reply to an `auth_request` is always about the user, even if no credential was recognised.
  const bool is_auth_request = exchange.parent && !exchange.is_captured;
  const Sources checks = exchange.client.checked_by | exchange.outermost().client.checked_by;
  if (key_separates_users_ ||
      (!is_auth_request && checks == 0 && identifiers.authorization.empty() && identifiers.credentials.empty())) {
    return request_scope;
  }
  if (key_identifies_user(exchange)) {
    // Many users may share one API key or password, so the request's other credentials join the scope.
    const std::string_view authorization = key_has_token_subject(exchange) ? "" : identifiers.authorization;
    request_scope.scope = arena.join({request_scope.scope, "\n\n\n", authorization, "\n", identifiers.credentials});
    return request_scope;
  }
  const bool is_only_authorised =
      !is_auth_request && !identifiers.authorization.empty() && identifiers.credentials.empty();
  request_scope.required_sharing = is_only_authorised ? Sharing::authorised : Sharing::everyone;
  return request_scope;
}

}  // namespace sluice::features::cache
