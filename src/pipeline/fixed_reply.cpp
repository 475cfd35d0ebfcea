#include "sluice/pipeline/fixed_reply.hpp"

#include "sluice/pipeline/exchange.hpp"

namespace sluice {

FixedReply::FixedReply(const Directive& directive, Loader& loader)
    : name_(directive.name), status_(static_cast<int>(directive[0].integer(200, 999))) {
  if (directive.args.size() > 1) text_ = loader.compile(directive[1]);
}

Verdict FixedReply::give(Exchange& exchange, std::string_view content_type) const {
  exchange.answered_by = name_;
  if (text_.parts().empty()) {
    if (status_ != 444) return status_ >= 400 ? exchange.fail(status_) : exchange.respond(status_, "", content_type);
    exchange.response.status = status_;
    return Verdict::drop;
  }
  const std::string_view text = text_.render(exchange);
  return is_redirect(status_) ? exchange.redirect(status_, text) : exchange.respond(status_, text, content_type);
}

}  // namespace sluice
