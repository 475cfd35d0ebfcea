#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "features/proxy/upstream_tls.hpp"
#include "sluice/pipeline/route_builder.hpp"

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
  std::vector<std::string> replaced;  // the client's fields that are not passed on
};

// One `proxy_redirect`.
struct RedirectRule {
  bool is_default = false;
  std::optional<Regex> regex;
  Template prefix;
  Template replacement;
};

using RedirectRules = std::vector<RedirectRule>;
using FieldNames = std::vector<std::string>;

// When a request goes on to another server.
struct NextUpstream {
  bool on_error = true;
  bool on_timeout = true;
  bool on_invalid_head = false;
  std::vector<int> on_statuses;
  bool repeats_any_method = false;
  std::size_t most_tries = 0;  // 0 for no limit, as is the time
  Duration time_limit{0};
};

// How one location proxies. The defaults are nginx's, but for the version.
struct ProxySettings {
  bool hides(std::string_view field_name) const;

  Duration connect_timeout{60'000};
  Duration send_timeout{60'000};
  Duration read_timeout{60'000};
  bool speaks_1_0 = false;
  bool passes_body = true;
  bool passes_headers = true;
  bool ignores_client_abort = false;
  bool intercepts_errors = false;
  bool follows_redirects = true;  // of X-Accel-Redirect
  NextUpstream next;
  std::optional<UpstreamTls> tls;  // if the URL may be https
  std::shared_ptr<const SetHeaders> set_headers;
  std::shared_ptr<const FieldNames> hidden;
  std::shared_ptr<const FieldNames> passed;
  std::shared_ptr<const RedirectRules> redirects;
};

class SettingsReader {
 public:
  ProxySettings read(RouteBuilder& route);

 private:
  InheritedList<SetHeaders> set_headers_{"proxy_set_header"};
  InheritedList<FieldNames> hidden_{"proxy_hide_header"};
  InheritedList<FieldNames> passed_{"proxy_pass_header"};
  InheritedList<RedirectRules> redirects_{"proxy_redirect"};
};

bool lists(const FieldNames& names, std::string_view name);

}  // namespace sluice::features::proxy
