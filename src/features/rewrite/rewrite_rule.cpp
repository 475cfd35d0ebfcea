#include "features/rewrite/rewrite_rule.hpp"

#include "sluice/base/text.hpp"

namespace sluice::features::rewrite {
namespace {

// Captures are cut from the decoded URI. As in nginx, they are encoded again if the client had encoded anything.
std::string_view render_encoded(const Template& text, Exchange& exchange, const ByteSet& unsafe) {
  if (exchange.request.raw_path().find_first_of("%+") == std::string_view::npos) return text.render(exchange);
  std::string rendered;
  for (const Template::Part& part : text.parts()) {
    const std::string_view value = part.variable ? part.variable->read(exchange).value_or("") : part.literal;
    append_percent_encoded(rendered, value, part.is_capture ? unsafe : ByteSet{});
  }
  return exchange.arena.keep(rendered);
}

}  // namespace

bool is_url(const Argument& text) {
  return text.text().starts_with("http://") || text.text().starts_with("https://") ||
         text.text().starts_with("$scheme");
}

RewriteRule::RewriteRule(const Directive& directive, Loader& loader) : pattern_(loader.regex(directive[0], false)) {
  Argument replacement = directive[1];
  if (replacement.text().empty()) replacement.fail_expecting("a URI");
  if (directive.args.size() > 2) {
    constexpr Flag flags[] = {Flag::last, Flag::break_, Flag::redirect, Flag::permanent};
    flag_ = flags[directive[2].one_of({"last", "break", "redirect", "permanent"})];
  }
  if (is_url(replacement) && flag_ != Flag::permanent) flag_ = Flag::redirect;
  if (replacement.text().ends_with('?')) {
    keeps_old_query_ = false;
    replacement = replacement.slice(0, replacement.text().size() - 1);
  }
  const std::size_t question = replacement.text().find('?');
  path_ = loader.compile(replacement.slice(0, question));
  if (question != std::string::npos) query_ = loader.compile(replacement.slice(question + 1));
}

Verdict RewriteRule::apply(Exchange& exchange) const {
  Request& request = exchange.request;
  std::string_view query = keeps_old_query_ ? request.args : "";
  if (query_) {
    query =
        exchange.arena.join({render_encoded(*query_, exchange, unsafe_in::argument), query.empty() ? "" : "&", query});
  }
  if (flag_ == Flag::redirect || flag_ == Flag::permanent) {
    exchange.answered_by = "rewrite";
    const std::string_view path = render_encoded(path_, exchange, unsafe_in::path);
    return exchange.redirect(flag_ == Flag::permanent ? 301 : 302,
                             exchange.arena.join({path, query.empty() && !query_ ? "" : "?", query}));
  }
  const std::string_view uri = path_.render(exchange);
  if (uri.empty()) {
    exchange.log(Level::error, "the rewritten URI is empty");
    return exchange.fail(errors::internal);
  }
  request.uri = uri;
  request.args = query;
  request.rewritten = exchange.routing.may_enter_internal_locations = true;
  return Verdict::next;
}

}  // namespace sluice::features::rewrite
