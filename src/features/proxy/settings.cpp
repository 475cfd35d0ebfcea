#include "features/proxy/settings.hpp"

#include "sluice/base/text.hpp"
#include "sluice/http/message.hpp"

namespace sluice::features::proxy {
namespace {

std::shared_ptr<SetHeaders> read_set_headers(Directives directives, Loader& loader) {
  auto set = std::make_shared<SetHeaders>();
  set->replaced = {"Host", "Expect"};
  for (const Directive* directive : directives) {
    const std::string& name = (*directive)[0].field_name();
    Template value = loader.compile((*directive)[1]);
    set->replaced.push_back(name);
    if (equals_ignoring_case(name, "Host")) {
      set->host = std::move(value);
    } else if (equals_ignoring_case(name, "Connection")) {
      set->connection = std::move(value);
    } else if (equals_ignoring_case(name, "Upgrade")) {
      set->upgrade = std::move(value);
    } else if (!upstream::lists({"Content-Length", "Transfer-Encoding"}, name)) {
      set->headers.push_back({name, std::move(value)});
    }
  }
  return set;
}

std::shared_ptr<RedirectRules> read_redirects(Directives directives, Loader& loader) {
  auto rules = std::make_shared<RedirectRules>();
  for (const Directive* directive : directives) {
    const Argument& pattern = (*directive)[0];
    if (directive->args.size() == 1) {
      if (pattern.one_of({"off", "default"}) == 1) rules->push_back({.is_default = true});
      continue;
    }
    RedirectRule& rule = rules->emplace_back();
    rule.regex = loader.marked_regex(pattern);
    if (!rule.regex) rule.prefix = loader.compile(pattern);
    rule.replacement = loader.compile((*directive)[1]);
  }
  return rules;
}

}  // namespace

void SettingsReader::declare(Registry& registry) const {
  shared_.declare(registry);
  upstream::UpstreamTls::declare(registry, "proxy_");
  registry.directive({"proxy_set_header", any_http_level, 2, 2, true});
  registry.directive({"proxy_redirect", any_http_level, 1, 2, true});
  for (const auto* name : {"proxy_http_version", "proxy_pass_trailers"}) registry.setting(name);
  // These have no visible effect.
  for (const auto* name : {"fastcgi_temp_path", "uwsgi_temp_path", "scgi_temp_path", "proxy_headers_hash_max_size",
                           "proxy_headers_hash_bucket_size"})
    registry.directive({name, any_http_level, 1, DirectiveRule::many});
}

ProxySettings SettingsReader::read(RouteBuilder& route) {
  static const auto no_set_headers = read_set_headers({}, route.loader());
  static const auto default_redirects = std::make_shared<RedirectRules>(RedirectRules{{.is_default = true}});
  Loader& loader = route.loader();
  ProxySettings settings{shared_.read(route)};
  if (const Directive* version = route.inherited("proxy_http_version")) {
    settings.speaks_1_0 = (*version)[0].one_of({"1.0", "1.1"}) == 0;
  }
  settings.passes_trailers = route.flag("proxy_pass_trailers", false);
  settings.set_headers = set_headers_.of(route, [&](Directives listed) { return read_set_headers(listed, loader); });
  if (!settings.set_headers) settings.set_headers = no_set_headers;

  settings.redirects = redirects_.of(route, [&](Directives listed) { return read_redirects(listed, loader); });
  if (!settings.redirects) settings.redirects = default_redirects;
  return settings;
}

}  // namespace sluice::features::proxy
