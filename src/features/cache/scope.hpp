#pragma once

#include <array>
#include <string>
#include <vector>

#include "features/cache/cacheability.hpp"
#include "features/cache/policy.hpp"
#include "sluice/config/directive.hpp"
#include "sluice/pipeline/template.hpp"

namespace sluice::features::cache {

// Says which other requests with the same key may share a reply with this request.
struct RequestScope {
  Sharing required_sharing = Sharing::anonymous;
  std::string_view scope;  // Only requests with equal scopes share entries. The text may hold secrets.
};

// Computes a request's scope from its credentials and forwarding headers, allowing for those that the key contains.
class ScopeRules {
 public:
  ScopeRules(const Policy& policy, const RouteBuilder& route);

  RequestScope of(Exchange& exchange) const;

 private:
  struct Identifiers;

  Identifiers identifiers_in(Exchange& exchange) const;
  void add_cookies(const Headers& headers, Identifiers& identifiers) const;
  bool key_has_field(std::string_view name) const;
  bool key_identifies_user(Exchange& exchange) const;
  bool key_has_token_subject(Exchange& exchange) const;

  std::array<std::string, 2> scope_prefixes_;  // The first is for plain HTTP, and the second is for TLS.
  bool key_separates_users_;
  bool key_has_query_;
  std::vector<const Variable*> user_variables_;  // These variables of the key identify a user.
  std::vector<std::string> fields_in_key_;       // The names are spelt as in $http_NAME.
  std::vector<std::string> parameters_in_key_;
  std::vector<std::string> ignored_cookies_;  // A name that ends with "*" is a prefix.
};

}  // namespace sluice::features::cache
