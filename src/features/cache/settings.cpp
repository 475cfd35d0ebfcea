#include "features/cache/settings.hpp"

#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::cache {
namespace {

// Each kind of backend has a prefix for its directives, and a directive that sets what it is sent.
constexpr std::pair<std::string_view, std::string_view> backends[] = {{"proxy_", "proxy_set_header"},
                                                                      {"grpc_", "grpc_set_header"},
                                                                      {"fastcgi_", "fastcgi_param"},
                                                                      {"uwsgi_", "uwsgi_param"}};
constexpr std::string_view header_scripts[] = {"header_filter_by_lua", "header_filter_by_lua_block",
                                               "header_filter_by_lua_file"};

// Whether a filter that runs after the cache has seen a reply may still say that it is private.
bool may_mark_replies_late(const Directive& block) {
  const auto names_cache_control = [](const Argument& word) {
    return starts_with_ignoring_case(word.text(), "Cache-Control");
  };
  return std::ranges::any_of(header_scripts, [&block](std::string_view name) { return block.find(name); }) ||
         std::ranges::any_of(
             block.all("more_set_headers"),
             [&](const Directive* one) { return std::ranges::any_of(one->args, names_cache_control); }) ||
         (block.parent && may_mark_replies_late(*block.parent));
}

// The directives of this name in the nearest block that has any.
Directives inherited_list(std::string_view name, RouteBuilder& route) {
  const Directive* nearest = route.block().inherited(name);
  if (!nearest) return {};
  route.uses_all(*nearest->parent, name);
  return nearest->parent->all(name);
}

// `proxy_cache_bypass` and `proxy_no_cache` apply to `cache` whatever makes the reply.
std::vector<Template> read_conditions(std::string_view rest, Sources missing, const Policy& policy,
                                      RouteBuilder& route) {
  std::vector<Template> conditions;
  for (const std::string_view prefix : cached_protocols) {
    const bool applies =
        route.content_block().find(std::string{prefix} + "pass") || (prefix == "proxy_" && !policy.is_nginx_style);
    for (const Directive* directive :
         applies ? inherited_list(std::string{prefix}.append(rest), route) : Directives{}) {
      route.uses(*directive);
      for (const Argument& word : directive->args)
        route.loader().require_values(conditions.emplace_back(route.loader().compile(word)), missing, *directive);
    }
  }
  return conditions;
}

}  // namespace

Settings::Settings(Policy policy, RouteBuilder& route)
    : policy_(std::move(policy)),
      scope_rules_(policy_, route),
      is_inherited_(!policy_.is_nginx_style && policy_.directive->parent != &route.whole_block()),
      has_header_script_(!policy_.is_nginx_style && may_mark_replies_late(route.block())),
      bypass_(read_conditions("cache_bypass", source::reply, policy_, route)),
      no_cache_(read_conditions("no_cache", 0, policy_, route)) {
  if (!policy_.is_nginx_style) added_to_reply_ = read_fields("add_header", route);
  std::erase_if(added_to_reply_, [](const SetField& field) {
    return !equals_ignoring_case(field.name, "Cache-Control") && !equals_ignoring_case(field.name, "Vary");
  });
  for (const auto& [prefix, setter] : backends) {
    if (!route.content_block().find(std::string{prefix} + "pass")) continue;
    for (const Directive* ignored : inherited_list(std::string{prefix} + "ignore_headers", route)) {
      for (const Argument& name : ignored->args) ignored_fields_.push_back(name.text());
    }
    set_in_request_ = read_fields(setter, route);
    if (!setter.ends_with("param")) continue;
    // A parameter such as HTTP_ACCEPT_LANGUAGE stands for a header field.
    std::erase_if(set_in_request_,
                  [](const SetField& param) { return !starts_with_ignoring_case(param.name, "HTTP_"); });
    for (SetField& param : set_in_request_) std::ranges::replace(param.name.erase(0, 5), '_', '-');
  }
  // Variables such as $upstream_addr have no value before the request is forwarded, so headers that use them are
  // skipped.
  std::erase_if(set_in_request_, [](const SetField& field) { return (field.value.sources() & source::reply) != 0; });
}

std::vector<Settings::SetField> Settings::read_fields(std::string_view directive_name, RouteBuilder& route) {
  std::vector<SetField> fields;
  for (const Directive* directive : inherited_list(directive_name, route)) {
    fields.push_back({(*directive)[0].text(), route.loader().compile((*directive)[1])});
  }
  return fields;
}

bool Settings::any_is_set(const std::vector<Template>& conditions, Exchange& exchange) {
  return std::ranges::any_of(conditions, [&exchange](const Template& condition) {
    const std::string_view value = condition.render(exchange);
    return !value.empty() && value != "0";
  });
}

std::optional<Cacheability> Settings::cacheability_of(const Response& reply, const Headers& earlier,
                                                      Exchange& exchange) const {
  Headers effective = reply.headers;
  for (const Field& field : reply.hidden_fields) effective.add(field.name, field.value);
  for (const std::string& name : ignored_fields_) {
    effective.remove(name);
    if (equals_ignoring_case(name, "Cache-Control")) effective.remove("CDN-Cache-Control");
  }
  // Headers that the gateway adds can prevent storing or extend Vary. They never lengthen a lifetime or widen sharing.
  Headers added = policy_.is_nginx_style ? Headers{} : earlier;
  for (const SetField& field : added_to_reply_) added.add(field.name, field.value.render(exchange));
  if (is_private(added)) return std::nullopt;
  for_each_item(added, "Vary", [&effective](std::string_view name) { effective.add("Vary", name); });
  return cache::cacheability_of(reply.status, effective, policy_.lifetimes, unix_time());
}

bool Settings::ignores(std::string_view field_name) const {
  return std::ranges::any_of(ignored_fields_,
                             [field_name](const std::string& name) { return equals_ignoring_case(name, field_name); });
}

std::string Settings::variant_of(std::string_view vary, Exchange& exchange) const {
  if (vary.empty()) return {};
  if (set_in_request_.empty()) return cache::variant_of(exchange.request.headers, vary);
  Headers sent = exchange.request.headers;
  for (const SetField& field : set_in_request_) sent.remove(field.name);
  for (const SetField& field : set_in_request_) sent.add(field.name, field.value.render(exchange));
  return cache::variant_of(sent, vary);
}

std::string Settings::public_prefix(Exchange& exchange) const {
  std::string start;
  if (policy_.key_is_secret && !(policy_.key.sources() & source::credential)) return start;
  for (const Template::Part& part : policy_.key.parts()) {
    if (part.variable && (part.variable->sources & source::credential)) break;
    start += part.variable ? part.variable->read(exchange).value_or("") : part.literal;
  }
  return start.substr(0, start.find_first_of("?="));
}

}  // namespace sluice::features::cache
