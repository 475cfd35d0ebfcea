#include "features/cache/audience.hpp"

#include <algorithm>

#include <openssl/ssl.h>

#include "sluice/credentials.hpp"
#include "sluice/exchange.hpp"
#include "sluice/field_variables.hpp"

namespace sluice::features::cache {
namespace {

// Scripts in the browser set these for analytics and advertising, and backends do not read them.
constexpr std::string_view analytics_cookies =
    "_ga,_ga_*,_gid,_gat*,_gac_*,_gcl_*,__gads,__gpi,__utm*,_dc_gtm_*,_fbp,_fbc,_hj*,_pk_*,_clck,_clsk,_uetsid,_uetvid,"
    "_ym_*,_ttp,_pin_unauth,__hs*,hubspotutk,ajs_*,amp_*,AMP_*,mp_*,Hm_lvt_*,Hm_lpvt_*,__cf_bm,_cfuvid";

bool is_personal(const Variable& variable) {
  constexpr std::string_view names[] = {"jwt_claim_sub",          "api_key_name",           "remote_user",
                                        "ssl_client_fingerprint", "ssl_client_s_dn",        "ssl_client_serial",
                                        "ssl_client_raw_cert",    "ssl_client_escaped_cert"};
  // Every cookie may be a secret, but one such as "lang" does not tell people apart.
  if (variable.name.starts_with("cookie_")) return names_a_credential(std::string_view{variable.name}.substr(7));
  const bool is_sent = variable.name.starts_with("http_") || variable.name.starts_with("arg_");
  return (is_sent && (variable.sources & source::credential)) || std::ranges::count(names, variable.name) > 0;
}

// Most fields are among these, and are spared the closer look.
bool is_plainly_impersonal(std::string_view name) {
  constexpr std::string_view starts[] = {"Host", "Accept", "User-Agent", "Sec-", "Connection", "If-", "Referer"};
  return std::ranges::any_of(starts, [name](std::string_view start) { return name.starts_with(start); });
}

// The origin builds its redirects and links from these.
bool says_where_client_went(std::string_view name) {
  constexpr std::string_view start = "X-Forwarded-";
  constexpr std::string_view ends[] = {"Proto", "Scheme", "Ssl", "Host", "Port", "Prefix"};
  return starts_with_ignoring_case(name, start) && std::ranges::any_of(ends, [&](std::string_view end) {
           return equals_ignoring_case(name.substr(start.size()), end);
         });
}

// Variables such as $request_uri stay those of the client's request, so the key alone cannot tell these apart.
std::string_view route_taken(Exchange& exchange) {
  const Request& request = exchange.request;
  const Exchange::Detours& detours = exchange.detours;
  Arena& arena = exchange.arena;
  if (exchange.parent) return arena.join({"subrequest ", request.uri, "?", request.args});
  if (detours.redirects == 0) return request.rewritten ? arena.join({"rewrite ", request.uri}) : "";
  const Directive& block = exchange.block();
  const std::string_view location = block.args.empty() ? "" : std::string_view{block.args.back().text()};
  const std::string_view how = detours.in_error_page ? arena.keep_integer(detours.status) : "redirect";
  if (location.starts_with('@')) return arena.join({how, " ", location, request.rewritten ? request.uri : ""});
  return arena.join({how, " ", request.uri, "?", request.args});
}

}  // namespace

struct AudienceRules::Signs {
  std::string_view authorization;
  std::string credentials;  // the others
  std::string forwarding;
};

AudienceRules::AudienceRules(const Template& key, const Options& options, const Variable& host)
    : host_(&host), trusts_key_(options.has("authorized")), key_has_query_((key.sources() & source::query) != 0) {
  for (const Template::Part& part : key.parts()) {
    if (!part.variable) continue;
    const std::string& name = part.variable->name;
    if (is_personal(*part.variable)) personal_.push_back(part.variable);
    if (name.starts_with("http_")) fields_in_key_.push_back(name.substr(5));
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
    if (is_plainly_impersonal(field.name)) continue;
    if (equals_ignoring_case(field.name, "Authorization")) {
      signs.authorization = field.value.empty() ? " " : field.value;
    } else if (equals_ignoring_case(field.name, "Cookie")) {
      has_cookies = true;
    } else if (says_where_client_went(field.name)) {
      signs.forwarding.append(lower_case(field.name)).append(":").append(field.value) += '\r';
    } else if (names_a_credential(field.name) && !key_has_field(field.name)) {
      signs.credentials.append(lower_case(field.name)).append(":").append(field.value) += '\r';
    }
  }
  if (has_cookies) add_cookies(request.headers, signs);
  if (!key_has_query_ && query_has_credential(request.args)) signs.credentials.append(request.args) += '\r';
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
  Audience audience{.scope =
                        arena.join({exchange.connection->tls ? "https " : "http ", host_->read(exchange).value_or(""),
                                    "\n", signs.forwarding, "\n", route_taken(exchange)})};
  // The reply to an `auth_request` is about whoever asked, however they showed it.
  const bool is_a_check = exchange.parent && !exchange.is_captured;
  const Sources checks = exchange.checked_by | exchange.outermost().checked_by;
  if (trusts_key_ || (!is_a_check && checks == 0 && signs.authorization.empty() && signs.credentials.empty())) {
    return audience;
  }
  if (key_names_person(exchange)) {
    // One API key or password may stand in front of many people, whom the backend tells apart by another sign.
    const std::string_view authorization = key_has_token_subject(exchange) ? "" : signs.authorization;
    audience.scope = arena.join({audience.scope, "\n", authorization, "\n", signs.credentials});
    return audience;
  }
  const bool is_only_authorised = !is_a_check && !signs.authorization.empty() && signs.credentials.empty();
  audience.needs = is_only_authorised ? Sharing::authorised : Sharing::everyone;
  return audience;
}

}  // namespace sluice::features::cache
