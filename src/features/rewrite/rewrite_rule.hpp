#pragma once

#include <span>

#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/loader.hpp"

namespace sluice::features::rewrite {

// One `rewrite` directive.
class RewriteRule {
 public:
  enum class Flag { none, last, break_, redirect, permanent };

  RewriteRule(const Directive& directive, Loader& loader);

  Flag flag() const { return flag_; }
  bool matches(Exchange& exchange) const { return pattern_.match(exchange.request.uri, exchange); }
  // Applies a rule that has matched: either changes the URI and returns `next`, or makes the reply.
  Verdict apply(Exchange& exchange) const;

 private:
  Regex pattern_;
  Flag flag_ = Flag::none;
  Template path_;
  std::optional<Template> query_;
  bool keeps_old_query_ = true;
};

// Returns whether the text is an absolute URL, which makes the directive a redirect.
bool is_url(const Argument& text);

}  // namespace sluice::features::rewrite
