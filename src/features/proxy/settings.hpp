#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "features/proxy/cookie_rules.hpp"
#include "sluice/upstream/http_request.hpp"

namespace sluice::features::proxy {

// One `proxy_redirect`.
struct RedirectRule {
  bool is_default = false;
  std::optional<Regex> regex;
  Template prefix;
  Template replacement;
};

using RedirectRules = std::vector<RedirectRule>;

// How one location proxies. The version's default is 1.1.
struct ProxySettings : upstream::Settings {
  enum class Version { http_1_0, http_1_1, http_2 };

  Version version = Version::http_1_1;
  std::shared_ptr<const upstream::SetHeaders> set_headers;
  std::shared_ptr<const RedirectRules> redirects;
  CookieRules cookies;
};

class SettingsReader {
 public:
  void declare(Registry& registry) const;
  ProxySettings read(RouteBuilder& route);

 private:
  upstream::SettingsReader shared_{"proxy_", upstream::Family::http};
  InheritedList<upstream::SetHeaders> set_headers_{"proxy_set_header"};
  InheritedList<RedirectRules> redirects_{"proxy_redirect"};
  CookieRulesReader cookies_;
};

}  // namespace sluice::features::proxy
