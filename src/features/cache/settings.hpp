#pragma once

#include "features/cache/policy.hpp"
#include "features/cache/scope.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

// One location's policy, together with its other directives that affect what is stored.
class Settings {
 public:
  Settings(Policy policy, RouteBuilder& route);

  bool bypasses(Exchange& exchange) const { return any_is_set(bypass_, exchange); }
  // Evaluates `proxy_no_cache`. Call it once the reply's head has arrived.
  bool forbids_storing(Exchange& exchange) const { return any_is_set(no_cache_, exchange); }
  // Decides how the content handler's reply may be stored. `earlier` holds the headers that earlier phases added.
  std::optional<Cacheability> cacheability_of(const Response& reply, const Headers& earlier, Exchange& exchange) const;
  // The request's variant, computed from its headers as `proxy_set_header` sends them to the origin.
  std::string variant_of(std::string_view vary, Exchange& exchange) const;
  // The start of the key, up to the first place where a secret may appear.
  std::string public_prefix(Exchange& exchange) const;

  bool ignores(std::string_view field_name) const;
  const Policy& policy() const { return policy_; }
  const ScopeRules& scope_rules() const { return scope_rules_; }

  bool is_inherited() const { return is_inherited_; }
  bool has_header_script() const { return has_header_script_; }

 private:
  struct SetField {
    std::string name;
    Template value;
  };

  static bool any_is_set(const std::vector<Template>& conditions, Exchange& exchange);
  static std::vector<SetField> read_fields(std::string_view directive_name, RouteBuilder& route);

  Policy policy_;
  ScopeRules scope_rules_;

  bool is_inherited_;
  bool has_header_script_;
  std::vector<Template> bypass_;
  std::vector<Template> no_cache_;
  std::vector<std::string> ignored_fields_;
  std::vector<SetField> added_to_reply_;
  std::vector<SetField> set_in_request_;
};

}  // namespace sluice::features::cache
