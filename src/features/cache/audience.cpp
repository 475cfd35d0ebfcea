#include "features/cache/audience.hpp"

#include <algorithm>

#include <openssl/ssl.h>

#include "sluice/http/credentials.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/field_variables.hpp"

namespace sluice::features::cache {
namespace {

// Scripts in the browser set these for analytics and advertising, and backends do not read them. No prefix here may be
// the start of an application's own name, as "_gat" is of "_gateway_session".
constexpr std::string_view analytics_cookies =
    "_ga,_ga_*,_gid,_gat,_gat_*,_gac_*,_gcl_*,__gads,__gpi,__utma,__utmb,__utmc,__utmt,__utmv,__utmz,_dc_gtm_*,_fbp,_"
    "fbc,"
    "_hjSession_*,_hjSessionUser_*,_pk_id.*,_pk_ses.*,_pk_ref.*,_clck,_clsk,_uetsid,_uetvid,_ym_uid,_ym_d,_ym_isad,_"
    "ttp,"
    "_pin_unauth,__hstc,__hssc,__hssrc,hubspotutk,ajs_anonymous_id,ajs_user_id,Hm_lvt_*,Hm_lpvt_*,__cf_bm,_cfuvid";

bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

// A proxy in front, which has done the authentication, says who it was in a field such as X-Forwarded-User.
bool names_a_person(std::string_view field) {
  constexpr std::string_view words[] = {"-user", "-cert", "-oidc", "-principal", "-email", "-identity"};
  const std::string name = lower_case(field);
  return !name.ends_with("-user-agent") &&
         std::ranges::any_of(words, [&name](std::string_view word) { return contains(name, word); });
}

bool is_personal(const Variable& variable) {
  constexpr std::string_view names[] = {"jwt_claim_sub",          "api_key_name",           "remote_user",
                                        "ssl_client_fingerprint", "ssl_client_s_dn",        "ssl_client_serial",
                                        "ssl_client_raw_cert",    "ssl_client_escaped_cert"};
  if (std::ranges::count(names, variable.name) > 0) return true;
  // A parameter such as "page_token", a cookie such as "lang" and a field such as X-Sort-Key are the same for many.
  const std::string name = lower_case(variable.name);
  if (contains(name, "key") && !contains(name, "api")) return false;
  if (name.starts_with("cookie_")) return names_a_credential(std::string_view{name}.substr(7));
  return name.starts_with("http_") && (variable.sources & source::credential);
}

// Most fields are among these, and are spared the closer look.
bool is_plainly_impersonal(std::string_view name) {
  return name == "User-Agent" || name.starts_with("Accept") || name == "Connection" || name == "Referer" ||
         name.starts_with("If-") || name.starts_with("Sec-Fetch-");
}

// The origin builds its redirects and links from these.
bool says_where_client_went(std::string_view name) {
  constexpr std::string_view start = "X-Forwarded-";
  constexpr std::string_view ends[] = {"Proto", "Scheme", "Ssl", "Host", "Port", "Prefix"};
  return starts_with_ignoring_case(name, start) && std::ranges::any_of(ends, [&](std::string_view end) {
           return equals_ignoring_case(name.substr(start.size()), end);
         });
}

// Its other parameters name the client.
void add_forwarded(std::string_view value, std::string& forwarding) {
  for (std::string_view rest = take_until(value, ','); !rest.empty();) {
    const std::string_view pair = trim(take_until(rest, ';'));
    if (starts_with_ignoring_case(pair, "proto=") || starts_with_ignoring_case(pair, "host="))
      forwarding.append(pair) += '\r';
  }
}

// The gateways of a fleet may listen on different ports, so only a port that is not this one's says anything.
void add_port(std::string_view host, const Exchange& exchange, std::string& forwarding) {
  const std::string_view port = host.substr(std::min(host.size(), exchange.request.host.size() + 1));
  if (!port.empty() && parse_integer<std::uint16_t>(port) != exchange.connection->local.port)
    forwarding.append(port) += '\r';
}

// Servers with one name, on different ports, are told apart by their order.
std::string server_mark(const Directive& block) {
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

// Variables such as $request_uri stay those of the client's request, so the key alone cannot tell these apart.
std::string_view route_taken(Exchange& exchange) {
  const Request& request = exchange.request;
  const Routing& routing = exchange.routing;
  Arena& arena = exchange.arena;
  if (exchange.parent) return arena.join({"subrequest ", request.uri, "?", request.args});
  if (routing.internal_redirects == 0 && !request.rewritten) return "";
  // The client's own query is for the key to heed or leave out.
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

struct AudienceRules::Signs {
  std::string_view authorization;
  std::string credentials;  // the others
  std::string forwarding;   // what proxies in front say of the client, which keeps replies apart as Vary would
};

AudienceRules::AudienceRules(const Template& key, const Options& options, const Directive& block)
    : scope_starts_{"http " + server_mark(block) + ' ', "https " + server_mark(block) + ' '},
      trusts_key_(options.has("authorized")),
      key_has_query_((key.sources() & source::query) != 0) {
  for (const Template::Part& part : key.parts()) {
    if (!part.variable) continue;
    const std::string& name = part.variable->name;
    if (is_personal(*part.variable)) personal_.push_back(part.variable);
    if (name.starts_with("http_")) fields_in_key_.push_back(name.substr(5));
    if (name.starts_with("arg_")) parameters_in_key_.push_back(name.substr(4));
    if (name.starts_with("cookie_")) ignored_cookies_.push_back(name.substr(7));
  }
  const Argument* listed = options.find("ignore_cookies");
  for (std::string_view rest : {analytics_cookies, listed ? std::string_view{listed->text()} : ""}) {
    while (!rest.empty()) ignored_cookies_.emplace_back(trim(take_until(rest, ',')));
  }
}

bool AudienceRules::key_has_field(std::string_view name) const {
  return std::ranges::any_of(fields_in_key_,
                             [name](const std::string& own) { return is_field_of_variable(name, own); });
}

bool AudienceRules::key_names_person(Exchange& exchange) const {
  return std::ranges::any_of(personal_,
                             [&exchange](const Variable* one) { return !one->read(exchange).value_or("").empty(); });
}

bool AudienceRules::key_has_token_subject(Exchange& exchange) const {
  return !bearer_token(exchange.request.headers).empty() &&
         std::ranges::any_of(personal_, [&exchange](const Variable* one) {
           return one->name == "jwt_claim_sub" && one->read(exchange);
         });
}

void AudienceRules::add_cookies(const Headers& headers, Signs& signs) const {
  for_each_cookie(headers, [&](std::string_view name, std::string_view value) {
    const auto matches = [name](std::string_view ignored) {
      return ignored.ends_with('*') ? name.starts_with(ignored.substr(0, ignored.size() - 1)) : name == ignored;
    };
    if (std::ranges::none_of(ignored_cookies_, matches))
      signs.credentials.append(name).append("=").append(value) += ';';
  });
}

AudienceRules::Signs AudienceRules::signs_in(Exchange& exchange) const {
  const Request& request = exchange.request;
  Signs signs;
  bool has_cookies = false;
  for (const Field& field : request.headers) {
    if (equals_ignoring_case(field.name, "Host")) {
      add_port(field.value, exchange, signs.forwarding);
    } else if (is_plainly_impersonal(field.name)) {
      continue;
    } else if (equals_ignoring_case(field.name, "Forwarded")) {
      add_forwarded(field.value, signs.forwarding);
    } else if (equals_ignoring_case(field.name, "Authorization")) {
      signs.authorization = field.value.empty() ? " " : field.value;
    } else if (equals_ignoring_case(field.name, "Cookie")) {
      has_cookies = true;
    } else if (says_where_client_went(field.name) || (names_a_person(field.name) && !names_a_credential(field.name))) {
      signs.forwarding.append(lower_case(field.name)).append(":").append(field.value) += '\r';
    } else if (names_a_credential(field.name) && !key_has_field(field.name)) {
      signs.credentials.append(lower_case(field.name)).append(":").append(field.value) += '\r';
    }
  }
  if (has_cookies) add_cookies(request.headers, signs);
  for (std::string_view rest = key_has_query_ ? "" : request.args; !rest.empty();) {
    const std::string_view pair = take_until(rest, '&');
    const std::string_view name = pair.substr(0, pair.find('='));
    if (names_a_credential(name) && std::ranges::count(parameters_in_key_, name) == 0)
      signs.credentials.append(pair) += '\r';
  }
  if (X509* certificate = exchange.connection->tls ? SSL_get0_peer_certificate(exchange.connection->tls) : nullptr) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned size = 0;
    X509_digest(certificate, EVP_sha256(), digest, &size);
    signs.credentials += "certificate " + to_hex({reinterpret_cast<const char*>(digest), size});
  }
  return signs;
}

Audience AudienceRules::of(Exchange& exchange) const {
  const Signs signs = signs_in(exchange);
  Arena& arena = exchange.arena;
  Audience audience{.scope = arena.join({scope_starts_[exchange.connection->tls ? 1 : 0], exchange.request.host})};
  if (const std::string_view route = route_taken(exchange); !route.empty() || !signs.forwarding.empty()) {
    audience.scope = arena.join({audience.scope, "\n", signs.forwarding, "\n", route});
  }
  // The reply to an `auth_request` is about whoever asked, however they showed it.
  const bool is_a_check = exchange.parent && !exchange.is_captured;
  const Sources checks = exchange.client.checked_by | exchange.outermost().client.checked_by;
  if (trusts_key_ || (!is_a_check && checks == 0 && signs.authorization.empty() && signs.credentials.empty())) {
    return audience;
  }
  if (key_names_person(exchange)) {
    // One API key or password may stand in front of many people, whom the backend tells apart by another sign.
    const std::string_view authorization = key_has_token_subject(exchange) ? "" : signs.authorization;
    audience.scope = arena.join({audience.scope, "\n\n\n", authorization, "\n", signs.credentials});
    return audience;
  }
  const bool is_only_authorised = !is_a_check && !signs.authorization.empty() && signs.credentials.empty();
  audience.needs = is_only_authorised ? Sharing::authorised : Sharing::everyone;
  return audience;
}

}  // namespace sluice::features::cache
