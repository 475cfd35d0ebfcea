#pragma once

#include <optional>

#include "pipeline/virtual_hosts.hpp"
#include "sluice/pipeline/exchange.hpp"

// The life of a request, whichever protocol it came by: admit(), drive_request() and run_log_phase().
namespace sluice {

// Chooses the server for a parsed head, and applies that server's rules to the path and the field names.
std::optional<Error> admit(Exchange& exchange, const VirtualHosts& hosts);

// Runs the rewrite, access and content phases, and sends the reply. A request that has failed already skips the phases.
Task<> drive_request(Exchange& exchange);

// Follows the request as far as its content handler with Handler::predict() alone. Gives Verdict::next if it gets
// there.
Task<Verdict> predict_request(Exchange& exchange);

void run_log_phase(Exchange& exchange) noexcept;

}  // namespace sluice
