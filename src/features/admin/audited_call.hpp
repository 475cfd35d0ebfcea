#pragma once

#include "features/admin/audit_log.hpp"
#include "features/admin/caller.hpp"

namespace sluice::features::admin {

// Runs a route that changes something, and logs the change. `reader` is the route that reads the same thing, if there
// is one. It runs before and afterwards, and the entry has the values that differ.
Task<Verdict> run_audited(const AdminRoute& route, const AdminRoute* reader, AdminCall& call, const Caller& caller,
                          std::string_view path, AuditLog& log);

}  // namespace sluice::features::admin
