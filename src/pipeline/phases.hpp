#pragma once

#include <optional>

#include "pipeline/virtual_hosts.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// Chooses the server for a parsed head, and applies that server's rules to the path and the field names.
std::optional<Error> admit(Exchange& exchange, const VirtualHosts& hosts);

// Runs rewrite, access and content. The verdict is respond or drop, or next for a probe that reaches content.
Task<Verdict> run_phases(Exchange& exchange);

void run_log_phase(Exchange& exchange) noexcept;

}  // namespace sluice
