#pragma once

#include <array>
#include <string>
#include <vector>

#include "features/cache/rules.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::cache {

// Which requests with the same key may be given one request's reply.
struct Audience {
  Sharing needs = Sharing::guests;
  std::string_view scope;  // only requests with the same text share anything; it may hold secrets
};

// Works out a request's audience from its signs of a person, and from what the key already says of them.
class AudienceRules {
 public:
  AudienceRules(const Template& key, const Options& options, const Directive& block);

  Audience of(Exchange& exchange) const;

 private:
  struct Signs;

  Signs signs_in(Exchange& exchange) const;
  void add_cookies(const Headers& headers, Signs& signs) const;
  bool key_has_field(std::string_view name) const;
  bool key_names_person(Exchange& exchange) const;
  bool key_has_token_subject(Exchange& exchange) const;

  std::array<std::string, 2> scope_starts_;  // without TLS, and with it
  bool trusts_key_;
  bool key_has_query_;
  std::vector<const Variable*> personal_;   // those of the key's variables that no two people share
  std::vector<std::string> fields_in_key_;  // as $http_NAME spells them
  std::vector<std::string> parameters_in_key_;
  std::vector<std::string> ignored_cookies_;  // one that ends with "*" is a prefix
};

}  // namespace sluice::features::cache
