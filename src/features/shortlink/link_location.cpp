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

std::string LinkLocation::base_url(const Exchange& exchange) const {
  if (!settings.origin.empty()) return settings.origin + settings.path;
  std::string url = exchange.connection->tls ? "https://" : "http://";
  const std::optional<std::string_view> host = exchange.request.headers.find("Host");
  return url.append(host ? *host : std::string_view{exchange.connection->local.text()}).append(settings.path);
}

Task<bool> LinkLocation::is_routable(std::string code, Exchange& exchange) const {
  if (!redirect_) co_return true;
  const auto is_this_code = [this, &code](Exchange& routed) {
    const auto reached = redirects_.find(&routed.block());
    return reached != redirects_.end() && reached->second.redis == redis_name_ &&
           reached->second.code.render(routed) == code;
  };
  const std::string_view host = settings.host.empty() ? exchange.request.host : settings.host;
  const Task<bool> query = redirect_->router.reaches(host, settings.path + code, exchange, is_this_code);
  co_return co_await query;
}

}  // namespace sluice::features::shortlink
