#pragma once

#include <span>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::rewrite {

// One `rewrite` directive.
class RewriteRule {
 public:
  enum class Flag { none, last, stay, redirect, permanent };

  RewriteRule(const Directive& directive, Loader& loader);

  Flag flag() const { return flag_; }
  bool matches(Exchange& exchange) const { return pattern_.match(exchange.request.uri, exchange); }
  // After a match: changes the URI and gives next, or makes the reply.
  Verdict apply(Exchange& exchange) const;

 private:
  Regex pattern_;
  Flag flag_ = Flag::none;
  Template path_;
  std::optional<Template> query_;
  bool keeps_old_query_ = true;
};

// Whether a text is a full URL, and so a redirect.
bool is_url(const Argument& text);

}  // namespace sluice::features::rewrite
