#include "features/proxy/settings.hpp"

#include "sluice/base/text.hpp"
#include "sluice/http/message.hpp"

namespace sluice::features::proxy {
namespace {

std::shared_ptr<FieldNames> read_names(Directives directives) {
  auto names = std::make_shared<FieldNames>();
  for (const Directive* directive : directives) names->push_back((*directive)[0].field_name());
  return names;
}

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
    } else if (!lists({"Content-Length", "Transfer-Encoding"}, name)) {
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

NextUpstream read_next_upstream(RouteBuilder& route) {
  NextUpstream next;
  if (const Directive* cases = route.inherited("proxy_next_upstream")) {
    const auto has = [cases](std::string_view name) {
      return std::ranges::any_of(cases->args, [name](const Argument& word) { return word == name; });
    };
    next = {has("error"), has("timeout"), has("invalid_header")};
    for (const Argument& word : cases->args) {
      word.one_of({"error", "timeout", "invalid_header", "non_idempotent", "off", "http_500", "http_502", "http_503",
                   "http_504", "http_403", "http_404", "http_429"});
      if (word.text().starts_with("http_")) next.on_statuses.push_back(static_cast<int>(word.slice(5).integer(0, 999)));
    }
    if (has("off")) next = {false, false};
    next.repeats_any_method = has("non_idempotent");
  }
  if (const Directive* tries = route.inherited("proxy_next_upstream_tries"))
    next.most_tries = (*tries)[0].integer(0, 1'000'000);
  next.time_limit = route.duration("proxy_next_upstream_timeout", next.time_limit);
  return next;
}

}  // namespace

bool lists(const FieldNames& names, std::string_view name) {
  return std::ranges::any_of(names, [name](const std::string& listed) { return equals_ignoring_case(listed, name); });
}

bool ProxySettings::hides(std::string_view field_name) const {
  const bool by_default = equals_ignoring_case(field_name, "Date") || equals_ignoring_case(field_name, "Server") ||
                          equals_ignoring_case(field_name, "X-Pad") ||
                          starts_with_ignoring_case(field_name, "X-Accel-");
  return (by_default || (hidden && lists(*hidden, field_name))) && !(passed && lists(*passed, field_name));
}

ProxySettings SettingsReader::read(RouteBuilder& route) {
  static const auto no_set_headers = read_set_headers({}, route.loader());
  static const auto default_redirects = std::make_shared<RedirectRules>(RedirectRules{{.is_default = true}});
  Loader& loader = route.loader();
  ProxySettings settings;
  settings.connect_timeout = route.duration("proxy_connect_timeout", settings.connect_timeout);
  settings.send_timeout = route.duration("proxy_send_timeout", settings.send_timeout);
  settings.read_timeout = route.duration("proxy_read_timeout", settings.read_timeout);
  if (const Directive* version = route.inherited("proxy_http_version")) {
    settings.speaks_1_0 = (*version)[0].one_of({"1.0", "1.1"}) == 0;
  }
  settings.passes_body = route.flag("proxy_pass_request_body", true);
  settings.passes_headers = route.flag("proxy_pass_request_headers", true);
  settings.ignores_client_abort = route.flag("proxy_ignore_client_abort", false);
  settings.intercepts_errors = route.flag("proxy_intercept_errors", false);
  if (const Directive* ignored = route.inherited("proxy_ignore_headers")) {
    settings.follows_redirects = std::ranges::none_of(
        ignored->args, [](const Argument& name) { return equals_ignoring_case(name.text(), "X-Accel-Redirect"); });
  }
  settings.next = read_next_upstream(route);
  settings.set_headers = set_headers_.of(route, [&](Directives listed) { return read_set_headers(listed, loader); });
  if (!settings.set_headers) settings.set_headers = no_set_headers;
  settings.hidden = hidden_.of(route, read_names);
  settings.passed = passed_.of(route, read_names);
  settings.redirects = redirects_.of(route, [&](Directives listed) { return read_redirects(listed, loader); });
  if (!settings.redirects) settings.redirects = default_redirects;
  return settings;
}

}  // namespace sluice::features::proxy
