#include "features/cache/policy.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "sluice/upstream/settings.hpp"

namespace sluice::features::cache {
namespace {

using upstream::directive_name;

constexpr Duration default_local_ttl{10'000};

void read_key(const Argument& key, Loader& loader, Policy& policy) {
  policy.key = loader.compile_exact(key);
  policy.key_is_secret |= (policy.key.sources() & source::credential) || !key.expansions().empty();
}

void add_to_scope(const Argument& text, Loader& loader, Policy& policy) {
  const Template compiled = loader.compile(text);
  for (const Template::Part& part : compiled.parts()) {
    // The scope has these already.
    const bool is_covered = part.variable && (part.variable->name == "host" || part.variable->name == "scheme");
    if (part.variable && !is_covered) policy.scope_variables.push_back(part.variable);
  }
}

void read_sharing(const Options& options, Policy& policy) {
  policy.key_separates_users |= options.has("authorized");
  if (const Argument* names = options.find("ignore_cookies")) policy.ignored_cookies += names->text() + ',';
}

Policy read_cache(const Directive& directive, RouteBuilder& route) {
  const Options options{
      directive,
      0,
      {"key=", "ttl=", "negative_ttl=", "stale=", "local_ttl=", "ignore_cookies=", "redis=", "authorized", "secret"}};
  const auto time = [&options](std::string_view name, Duration otherwise) {
    return options.has(name) ? options.find(name)->duration() : otherwise;
  };
  route.uses(directive);
  Policy policy{.directive = &directive, .key_is_secret = options.has("secret")};
  read_key(options.required("key"), route.loader(), policy);
  const Argument& ttl = options.required("ttl");
  if (ttl.duration() == Duration{0}) ttl.fail_expecting("a time of at least 1ms");
  for (const int status : {200, 203, 204, 300, 301, 308})
    policy.lifetimes.by_status.emplace_back(status, ttl.duration());
  for (const int status : {404, 410}) policy.lifetimes.by_status.emplace_back(status, time("negative_ttl", {}));
  policy.lifetimes.stale = time("stale", {});
  policy.local_ttl = time("local_ttl", default_local_ttl);
  if (const Argument* name = options.find("redis")) policy.redis_name = *name;
  read_sharing(options, policy);
  return policy;
}

Lifetimes read_valid(Directives listed) {
  Lifetimes lifetimes{.origin_decides = true};
  for (const Directive* valid : listed) {
    const Duration time = valid->args.back().duration();
    if (valid->args.size() == 1) {
      for (const int status : {200, 301, 302}) lifetimes.by_status.emplace_back(status, time);
    }
    for (const Argument& status : std::span{valid->args}.first(valid->args.size() - 1))
      lifetimes.by_status.emplace_back(status == "any" ? Lifetimes::any_status : status.integer(100, 599), time);
  }
  return lifetimes;
}

void read_use_stale(const std::vector<Argument>& words, Policy& policy) {
  StaleCases& cases = policy.stale_cases;
  for (const Argument& word : words) {
    word.one_of({"error", "timeout", "invalid_header", "updating", "off", "http_500", "http_502", "http_503",
                 "http_504", "http_403", "http_404", "http_429"});
    cases.on_error |= word == "error";
    cases.on_timeout |= word == "timeout";
    cases.on_invalid_head |= word == "invalid_header";
    policy.fill_rules.serves_stale_meanwhile |= word == "updating";
    if (word.text().starts_with("http_")) cases.on_statuses.push_back(static_cast<int>(word.slice(5).integer(0, 999)));
  }
  if (std::ranges::none_of(words, [](const Argument& word) { return word == "off"; })) return;
  cases = {};
  policy.fill_rules.serves_stale_meanwhile = false;
}

Policy read_nginx_cache(const Directive& directive, std::string_view prefix, RouteBuilder& route) {
  const auto name = [prefix](std::string_view rest) { return directive_name(prefix, "cache_" + std::string{rest}); };
  const Directive& block = route.block();
  route.uses(directive);
  Policy policy{.directive = &directive, .is_nginx_style = true};
  if (const Directive* key = route.inherited(name("key"))) {
    read_key((*key)[0], route.loader(), policy);
  } else {
    const char* usual = prefix == "proxy_" ? "$scheme$proxy_host$request_uri" : "$scheme$host$request_uri";
    read_key({directive, directive.position, usual}, route.loader(), policy);
    add_to_scope(*route.content_block().value(directive_name(prefix, "pass")), route.loader(), policy);
  }
  policy.lifetimes = read_valid(block.inherited_all(name("valid")));
  read_use_stale(block.inherited_words(name("use_stale")), policy);
  policy.updates_in_background = route.flag(name("background_update"), false);
  policy.revalidates = route.flag(name("revalidate"), false);
  policy.converts_head = route.flag(name("convert_head"), true);
  policy.fill_rules.waits = route.flag(name("lock"), false);
  policy.fill_rules.lock_age = route.duration(name("lock_age"), Duration{5000});
  policy.longest_wait = route.duration(name("lock_timeout"), Duration{5000});
  if (const Argument* uses = block.inherited_value(name("min_uses")))
    policy.fill_rules.min_uses = static_cast<std::uint32_t>(uses->integer(0, 1'000'000));
  for (const Argument& method : block.inherited_words(name("methods")))
    policy.caches_post |= method.one_of({"GET", "HEAD", "POST"}) == 2;
  const Argument* offset = block.inherited_value(name("max_range_offset"));
  policy.max_range_offset = offset ? offset->size() : std::numeric_limits<std::uint64_t>::max();
  return policy;
}

bool is_off(const Directive& directive) { return directive.args.size() == 1 && directive[0] == "off"; }

// The nearest block that mentions either kind of cache decides.
const Directive* choose_directive(const Directive& innermost, std::string_view nginx_name) {
  for (const Directive* block = &innermost; block; block = block->parent) {
    const Directive* own = block->find("cache");
    const Directive* nginx = block->find(nginx_name);
    if (own && nginx && !is_off(*own) && !is_off(*nginx))
      nginx->fail(fmt::format(R"("{}" cannot share a block with "cache" at {})", nginx_name, own->position.text()));
    if (own && !is_off(*own)) return own;
    if (own || nginx) return nginx && !is_off(*nginx) ? nginx : nullptr;
  }
  return nullptr;
}

}  // namespace

void declare_policy_directives(Registry& registry) {
  registry.directive({"cache", any_http_level, 1, DirectiveRule::many});
  registry.directive({"cache_sharing", any_http_level, 1, 2});
  for (const std::string_view prefix : cached_protocols) {
    for (const char* rest : {"cache", "cache_key", "cache_background_update", "cache_revalidate", "cache_lock",
                             "cache_lock_age", "cache_lock_timeout", "cache_min_uses", "cache_max_range_offset"})
      registry.setting(directive_name(prefix, rest));
    for (const char* rest : {"cache_valid", "cache_use_stale", "cache_methods", "cache_bypass", "no_cache"})
      registry.directive({directive_name(prefix, rest), any_http_level, 1, DirectiveRule::many, true});
  }
  registry.setting("proxy_cache_convert_head");
}

void check_policy_directives(const Loader& loader) {
  for (const std::string_view prefix : cached_protocols) {
    read_valid(loader.everywhere(directive_name(prefix, "cache_valid")));
    Policy unused;
    for (const Directive* cases : loader.everywhere(directive_name(prefix, "cache_use_stale")))
      read_use_stale(cases->args, unused);
  }
}

std::optional<Policy> read_policy(RouteBuilder& route) {
  std::string_view prefix;
  for (const std::string_view known : cached_protocols) {
    if (route.content_block().find(directive_name(known, "pass"))) prefix = known;
  }
  const Directive* directive = choose_directive(route.block(), prefix.empty() ? "" : directive_name(prefix, "cache"));
  if (!directive) return std::nullopt;
  Policy policy =
      directive->name == "cache" ? read_cache(*directive, route) : read_nginx_cache(*directive, prefix, route);
  if (const Directive* sharing = route.block().inherited("cache_sharing"))
    read_sharing({*sharing, 0, {"ignore_cookies=", "authorized"}}, policy);
  // An entry holds Location as `proxy_redirect` has rewritten it.
  for (const Argument& word : route.block().inherited_words("proxy_redirect")) {
    if (prefix == "proxy_" && !word.text().starts_with('~')) add_to_scope(word, route.loader(), policy);
  }
  // As in nginx, a reply that is not buffered is not stored.
  if (policy.is_nginx_style && !route.flag(directive_name(prefix, "buffering"), true)) return std::nullopt;
  return policy;
}

}  // namespace sluice::features::cache
