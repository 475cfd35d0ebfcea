#pragma once

#include "features/cache/scope.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

// One location's `cache` directive, together with the nginx directives that affect caching.
class Settings {
 public:
  Settings(const Directive& directive, RouteBuilder& route);

  bool bypasses(Exchange& exchange) const { return any_is_set(bypass_, exchange); }
  // Evaluates `proxy_no_cache`. Call it once the reply's head has arrived.
  bool forbids_storing(Exchange& exchange) const { return any_is_set(no_cache_, exchange); }
  // Decides how the reply may be stored. `own` holds the content handler's headers, and `earlier` holds the headers
  // that earlier phases added.
  std::optional<Cacheability> cacheability_of(int status, const Headers& own, const Headers& earlier,
                                              Exchange& exchange) const;
  // The request's variant, computed from its headers as `proxy_set_header` sends them to the origin.
  std::string variant_of(std::string_view vary, Exchange& exchange) const;
  // The start of the key, up to the first place where a secret may appear.
  std::string public_prefix(Exchange& exchange) const;

  const Template& key() const { return key_; }
  bool key_is_secret() const { return key_is_secret_; }
  const Lifetimes& lifetimes() const { return lifetimes_; }
  const ScopeRules& scope_rules() const { return scope_rules_; }
  const std::optional<Argument>& redis_name() const { return redis_name_; }
  bool is_inherited() const { return is_inherited_; }
  bool has_header_script() const { return has_header_script_; }

 private:
  struct SetField {
    std::string name;
    Template value;
  };

  Settings(const Directive& directive, const Options& options, RouteBuilder& route);
  static bool any_is_set(const std::vector<Template>& conditions, Exchange& exchange);
  static std::vector<SetField> read_fields(std::string_view directive_name, RouteBuilder& route);

  Template key_;
  bool key_is_secret_;
  Lifetimes lifetimes_;
  ScopeRules scope_rules_;
  std::optional<Argument> redis_name_;
  bool is_inherited_;
  bool has_header_script_;
  std::vector<Template> bypass_;
  std::vector<Template> no_cache_;
  std::vector<std::string> ignored_fields_;
  std::vector<SetField> added_to_reply_;
  std::vector<SetField> set_in_request_;
};

}  // namespace sluice::features::cache
