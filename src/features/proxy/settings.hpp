#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/upstream/settings.hpp"

namespace sluice::features::proxy {

// A block's `proxy_set_header` directives.
struct SetHeaders {
  struct Header {
    std::string name;
    Template value;
  };

  std::vector<Header> headers;
  std::optional<Template> host;
  std::optional<Template> connection;
  std::optional<Template> upgrade;
  std::vector<std::string> replaced;  // The client's headers with these names are not passed on.
};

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
  bool speaks_1_0 = false;
  std::shared_ptr<const SetHeaders> set_headers;
  std::shared_ptr<const RedirectRules> redirects;
};

class SettingsReader {
 public:
  void declare(Registry& registry) const;
  ProxySettings read(RouteBuilder& route);

 private:
  upstream::SettingsReader shared_{"proxy_"};
  InheritedList<SetHeaders> set_headers_{"proxy_set_header"};
  InheritedList<RedirectRules> redirects_{"proxy_redirect"};
};

}  // namespace sluice::features::proxy
