#pragma once

#include "sluice/http/error.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::shortlink {

// Refuses a visit. A person's browser gets a page with a form that posts back to the link, and any other client gets
// the usual error.
Verdict refuse_with_form(const Error& cause, bool asks_for_password, Exchange& exchange);

}  // namespace sluice::features::shortlink
