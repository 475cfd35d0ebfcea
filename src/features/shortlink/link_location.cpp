#include "features/shortlink/link_location.hpp"

#include "sluice/upstream/fetch.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Duration default_keep_expired = std::chrono::days{30};

bool is_named(const Directive& server, std::string_view host) {
  return std::ranges::any_of(server.all("server_name"), [host](const Directive* names) {
    return std::ranges::any_of(names->args,
                               [host](const Argument& name) { return equals_ignoring_case(name.text(), host); });
  });
}

std::string read_scheme(const Argument& word) {
  // A browser would run these in the gateway's own origin, or read the visitor's files.
  constexpr std::string_view unsafe[] = {"javascript", "vbscript", "data", "blob", "file",
                                         "filesystem", "about",    "http", "https"};
  std::string scheme = lower_case(word.text().substr(0, word.text().find(':')));
  const auto allowed = [](char c) { return is_letter(c) || is_digit(c) || c == '+' || c == '-' || c == '.'; };
  if (scheme.empty() || !is_letter(scheme[0]) || !std::ranges::all_of(scheme, allowed) ||
      std::ranges::count(unsafe, scheme) > 0)
    word.fail_expecting("an app's scheme, such as mailto or tel");
  return scheme;
}

}  // namespace

std::string path_before_code(const Directive& location) {
  std::string_view pattern = location.args.back().text();
  pattern = pattern.substr(0, pattern.find_first_of("([.\\$?+{|"));
  const std::size_t first = pattern.find('/');
  return first == std::string_view::npos ? "/" : std::string{pattern.substr(first, pattern.rfind('/') + 1 - first)};
}

LinkSettings::LinkSettings(RouteBuilder& route)
    : keep_expired(route.duration("shortlink_keep_expired", default_keep_expired)) {
  if (const Directive* ttl = route.inherited("shortlink_ttl"); ttl && (*ttl)[0] != "never") {
    lifetime = std::chrono::ceil<std::chrono::seconds>((*ttl)[0].duration()).count();
  }
  for (const Argument& word : route.block().inherited_words("shortlink_schemes")) schemes.push_back(read_scheme(word));
  for (const Argument& word : route.block().inherited_words("shortlink_domains")) {
    if (!is_domain(word.text())) word.fail_expecting("a host name of at most 128 bytes, such as go.example.com");
    domains.push_back(lower_case(word.text()));
  }
  if (const Directive* given = route.inherited("shortlink_addresses"))
    addresses = static_cast<Addresses>((*given)[0].one_of({"keep", "mask", "drop"}));
  if (const Directive* webhook = route.inherited("shortlink_webhook"); webhook && (*webhook)[0] != "off")
    events = LinkEvents::of(*webhook, route.loader());
  if (const Directive* codes = route.inherited("shortlink_codes"))
    scrambles = (*codes)[0].one_of({"scrambled", "sequential"}) == 0;
  if (const Directive* base = route.inherited("shortlink_base_url")) {
    const std::optional<HttpUrl> url = HttpUrl::parse((*base)[0].text());
    if (!url || url->target.find('$') != std::string::npos)
      (*base)[0].fail_expecting("a URL such as https://s.example.com");
    origin = (url->secure ? "https://" : "http://") + url->authority;
    host = lower_case(url->server.host);
    if (url->target != "/") path = url->target + (url->target.ends_with('/') || url->target.ends_with('=') ? "" : "/");
  }
}

LinkLocation::LinkLocation(RouteBuilder& route, LinkSettings given, const RedirectLocations& redirects)
    : settings(std::move(given)), block_(route.whole_block()), redirects_(redirects) {
  const RedisHandle redis = redis_for(route.loader(), block_, Stored::links);
  redis_name_ = redis.name;
  service_ = LinkService::for_redis(redis, settings.keep_expired, route.loader());
}

void LinkLocation::choose_redirect() {
  // The base URL's server is preferred, and then this location's own server. The earliest location wins a tie.
  const auto rank = [this](const Directive& candidate) {
    const Directive* server = candidate.enclosing("server");
    return std::tuple{!settings.host.empty() && is_named(*server, settings.host), server == block_.enclosing("server"),
                      -candidate.position.line};
  };
  const Directive* best = nullptr;
  for (const auto& [candidate, redirect] : redirects_) {
    if (redirect.redis != redis_name_ || (best && rank(*candidate) <= rank(*best))) continue;
    best = candidate;
    redirect_ = &redirect;
  }
  if (settings.path.empty()) settings.path = redirect_ ? redirect_->path : "/";
}

std::string LinkLocation::short_url(std::string_view name, const Exchange& exchange) const {
  const bool is_secure =
      settings.origin.empty() ? exchange.connection->tls != nullptr : settings.origin.starts_with("https");
  std::string url;
  url.reserve(64 + name.size());
  if (const std::string_view domain = domain_of(name); !domain.empty()) {
    url.append(is_secure ? "https://" : "http://").append(domain);
    if (settings.origin.empty() && exchange.request.host == domain && !exchange.request.port.empty())
      url.append(":").append(exchange.request.port);
  } else if (settings.origin.empty()) {
    const std::optional<std::string_view> host = exchange.request.headers.find("Host");
    url.append(is_secure ? "https://" : "http://")
        .append(host ? *host : std::string_view{exchange.connection->local.text()});
  } else {
    url += settings.origin;
  }
  url.append(settings.path).append(code_of(name));
  return url;
}

std::string LinkLocation::name_here(std::string_view code, const Exchange& exchange) const {
  return link_name(code, settings.has_domain(exchange.request.host) ? exchange.request.host : "");
}

Task<bool> LinkLocation::is_routable(std::string name, Exchange& exchange) const {
  if (!redirect_) co_return true;
  const std::string code{code_of(name)};
  const auto is_this_code = [this, &code](Exchange& routed) {
    const auto reached = redirects_.find(&routed.block());
    return reached != redirects_.end() && reached->second.redis == redis_name_ &&
           reached->second.code.render(routed) == code;
  };
  std::string_view host = domain_of(name);
  if (host.empty()) host = settings.host.empty() ? exchange.request.host : settings.host;
  const Task<bool> query = redirect_->router.reaches(host, settings.path + code, exchange, is_this_code);
  co_return co_await query;
}

}  // namespace sluice::features::shortlink
