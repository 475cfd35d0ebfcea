#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::proxy {

// One `proxy_cookie_domain`, `proxy_cookie_path` or `proxy_cookie_flags`.
struct CookieRule {
  std::optional<Regex> regex;
  Template text;
  std::vector<Template> results;  // This is the replacement, or the flags.
};

// How a location rewrites the Set-Cookie fields of its upstream. Of each kind, the first rule that matches applies.
struct CookieRules {
  using List = std::shared_ptr<const std::vector<CookieRule>>;

  std::string_view apply(std::string_view cookie, Exchange& exchange) const;

  List domains;
  List paths;
  List flags;
};

class CookieRulesReader {
 public:
  static void declare(Registry& registry);
  CookieRules read(RouteBuilder& route);

 private:
  InheritedList<std::vector<CookieRule>> domains_{"proxy_cookie_domain"};
  InheritedList<std::vector<CookieRule>> paths_{"proxy_cookie_path"};
  InheritedList<std::vector<CookieRule>> flags_{"proxy_cookie_flags"};
};

}  // namespace sluice::features::proxy
