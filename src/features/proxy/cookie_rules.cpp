#include "features/proxy/cookie_rules.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::proxy {
namespace {

using Rules = std::vector<CookieRule>;

struct Flag {
  std::string_view word;
  std::string_view attribute;
  std::string_view written;  // Empty text removes the attribute.
};

constexpr Flag known_flags[] = {{"secure", "Secure", "Secure"},
                                {"nosecure", "Secure", ""},
                                {"httponly", "HttpOnly", "HttpOnly"},
                                {"nohttponly", "HttpOnly", ""},
                                {"samesite=strict", "SameSite", "SameSite=Strict"},
                                {"samesite=lax", "SameSite", "SameSite=Lax"},
                                {"samesite=none", "SameSite", "SameSite=None"},
                                {"nosamesite", "SameSite", ""}};

const Flag* flag_named(std::string_view word) {
  const Flag* found =
      std::ranges::find_if(known_flags, [word](const Flag& flag) { return equals_ignoring_case(flag.word, word); });
  return found == std::end(known_flags) ? nullptr : found;
}

std::string_view name_of(std::string_view pair) { return trim(take_until(pair, '=')); }
std::string_view value_of(std::string_view pair) {
  return trim(pair.substr(std::min(pair.find('='), pair.size() - 1) + 1));
}
std::string_view without_dot(std::string_view domain) { return domain.substr(domain.starts_with('.') ? 1 : 0); }

Value new_domain(std::string_view domain, const Rules& rules, Exchange& exchange) {
  for (const CookieRule& rule : rules) {
    if (rule.regex && rule.regex->match(domain, exchange)) return rule.results[0].render(exchange);
    if (!rule.regex && equals_ignoring_case(without_dot(domain), without_dot(rule.text.render(exchange))))
      return exchange.arena.join({domain.starts_with('.') ? "." : "", without_dot(rule.results[0].render(exchange))});
  }
  return std::nullopt;
}

Value new_path(std::string_view path, const Rules& rules, Exchange& exchange) {
  for (const CookieRule& rule : rules) {
    if (rule.regex && rule.regex->match(path, exchange)) return rule.results[0].render(exchange);
    if (const std::string_view prefix = rule.text.render(exchange); !rule.regex && path.starts_with(prefix))
      return exchange.arena.join({rule.results[0].render(exchange), path.substr(prefix.size())});
  }
  return std::nullopt;
}

// The first of the parts is the cookie's name and value. Returns whether a rule matched.
bool apply_flags(std::vector<std::string_view>& parts, const Rules& rules, Exchange& exchange) {
  const std::string_view name = name_of(parts[0]);
  const auto rule = std::ranges::find_if(rules, [&](const CookieRule& one) {
    return one.regex ? one.regex->matches(name) : equals_ignoring_case(one.text.render(exchange), name);
  });
  if (rule == rules.end()) return false;
  for (const Template& word : rule->results) {
    const Flag* flag = flag_named(word.render(exchange));
    if (!flag) continue;
    parts.erase(
        std::remove_if(parts.begin() + 1, parts.end(),
                       [flag](std::string_view part) { return equals_ignoring_case(name_of(part), flag->attribute); }),
        parts.end());
    if (!flag->written.empty()) parts.push_back(flag->written);
  }
  return true;
}

std::shared_ptr<Rules> read_rules(Directives directives, Loader& loader) {
  auto rules = std::make_shared<Rules>();
  for (const Directive* directive : directives) {
    const Argument& pattern = (*directive)[0];
    if (directive->args.size() == 1) {
      pattern.one_of({"off"});
      if (directives.size() > 1)
        directive->fail(fmt::format(R"("{} off" cannot stand beside a rule)", directive->name));
      return nullptr;
    }
    CookieRule& rule = rules->emplace_back();
    if (directive->name == "proxy_cookie_path") {
      rule.regex = loader.marked_regex(pattern);
    } else if (pattern.text().starts_with('~')) {
      rule.regex = loader.regex(pattern.slice(pattern.text().starts_with("~*") ? 2 : 1), true);
    }
    if (!rule.regex) rule.text = loader.compile(pattern);
    for (const Argument& word : std::span{directive->args}.subspan(1)) {
      const bool is_constant = rule.results.emplace_back(loader.compile(word)).constant().has_value();
      if (directive->name == "proxy_cookie_flags" && is_constant && !flag_named(word.text()))
        word.fail_expecting("a flag such as secure, nohttponly or samesite=lax");
    }
  }
  return rules;
}

}  // namespace

std::string_view CookieRules::apply(std::string_view cookie, Exchange& exchange) const {
  if (!domains && !paths && !flags) return cookie;
  std::vector<std::string_view> parts;
  for (std::string_view rest = cookie; !rest.empty();) {
    if (const std::string_view part = trim(take_until(rest, ';')); !part.empty()) parts.push_back(part);
  }
  if (parts.empty()) return cookie;

  bool has_changed = false;
  for (std::string_view& part : std::span{parts}.subspan(1)) {
    const std::string_view name = name_of(part);
    const Value value = domains && equals_ignoring_case(name, "Domain") ? new_domain(value_of(part), *domains, exchange)
                        : paths && equals_ignoring_case(name, "Path")   ? new_path(value_of(part), *paths, exchange)
                                                                        : std::nullopt;
    if (value) part = exchange.arena.join({name, "=", *value});
    has_changed |= value.has_value();
  }
  if (flags) has_changed |= apply_flags(parts, *flags, exchange);
  return has_changed ? exchange.arena.keep(fmt::format("{}", fmt::join(parts, "; "))) : cookie;
}

void CookieRulesReader::declare(Registry& registry) {
  for (const auto* name : {"proxy_cookie_domain", "proxy_cookie_path"})
    registry.directive({name, any_http_level, 1, 2, true});
  registry.directive({"proxy_cookie_flags", any_http_level, 1, 4, true});
}

CookieRules CookieRulesReader::read(RouteBuilder& route) {
  const auto make = [&route](Directives listed) { return read_rules(listed, route.loader()); };
  return {domains_.of(route, make), paths_.of(route, make), flags_.of(route, make)};
}

}  // namespace sluice::features::proxy
