#pragma once

#include "features/cache/audience.hpp"
#include "sluice/pipeline/route_builder.hpp"

namespace sluice::features::cache {

// A location's `cache`, with the directives of nginx that bear on it.
class Policy {
 public:
  Policy(const Directive& directive, RouteBuilder& route);

  bool bypasses(Exchange& exchange) const { return any_is_set(bypass_, exchange); }
  // These two are for when the reply's head has come.
  bool forbids_storing(Exchange& exchange) const { return any_is_set(no_cache_, exchange); }
  // `own` has the reply's fields, and `earlier` those that earlier phases gave it.
  std::optional<Terms> terms_for(int status, const Headers& own, const Headers& earlier, Exchange& exchange) const;
  // By the fields as the origin gets them.
  std::string variant_of(std::string_view vary, Exchange& exchange) const;
  // The key's text up to where a secret may stand in it.
  std::string public_start(Exchange& exchange) const;

  const Template& key() const { return key_; }
  bool key_is_secret() const { return key_is_secret_; }
  const Lifetimes& lifetimes() const { return lifetimes_; }
  const AudienceRules& audience() const { return audience_; }
  const std::optional<Argument>& redis_name() const { return redis_name_; }
  bool is_inherited() const { return is_inherited_; }
  bool has_header_script() const { return has_header_script_; }

 private:
  struct SetField {
    std::string name;
    Template value;
  };

  Policy(const Directive& directive, const Options& options, RouteBuilder& route);
  static bool any_is_set(const std::vector<Template>& conditions, Exchange& exchange);
  static std::vector<SetField> read_fields(std::string_view directive_name, RouteBuilder& route);

  Template key_;
  bool key_is_secret_;
  Lifetimes lifetimes_;
  AudienceRules audience_;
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
