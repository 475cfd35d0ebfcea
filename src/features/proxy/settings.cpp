#include "features/proxy/settings.hpp"

#include "sluice/base/text.hpp"
#include "sluice/http/message.hpp"

namespace sluice::features::proxy {
namespace {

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
  for (const auto* name : {"proxy_http_version", "proxy_pass_trailers", "proxy_method", "proxy_set_body"})
    registry.setting(name);
  CookieRulesReader::declare(registry);
  // These have no visible effect.
  for (const auto* name : {"scgi_temp_path", "proxy_headers_hash_max_size", "proxy_headers_hash_bucket_size"})
    registry.directive({name, any_http_level, 1, DirectiveRule::many});
}

ProxySettings SettingsReader::read(RouteBuilder& route) {
  static const auto default_redirects = std::make_shared<RedirectRules>(RedirectRules{{.is_default = true}});
  Loader& loader = route.loader();
  ProxySettings settings{shared_.read(route)};
  if (const Directive* version = route.inherited("proxy_http_version")) {
    settings.version = static_cast<ProxySettings::Version>((*version)[0].one_of({"1.0", "1.1", "2"}));
  }
  settings.passes_trailers = route.flag("proxy_pass_trailers", false);
  if (const Directive* method = route.inherited("proxy_method")) {
    if (settings.method.emplace(loader.compile((*method)[0])).constant() && !is_field_name((*method)[0].text()))
      (*method)[0].fail_expecting("a method such as POST");
  }
  if (const Directive* body = route.inherited("proxy_set_body")) settings.body = loader.compile((*body)[0]);
  settings.cookies = cookies_.read(route);
  settings.set_headers = upstream::SetHeaders::of(route, set_headers_);

  settings.redirects = redirects_.of(route, [&](Directives listed) { return read_redirects(listed, loader); });
  if (!settings.redirects) settings.redirects = default_redirects;
  return settings;
}

}  // namespace sluice::features::proxy
