#pragma once

#include <vector>

#include "features/admin/audit_log.hpp"
#include "features/admin/caller.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::admin {

// The admin API, which serves the routes that all features provide.
class Api {
 public:
  explicit Api(PerWorker<AuditLog> audit_log);

  // `role` is the feature's own role. If it is empty, every token may read these routes.
  void add(std::vector<AdminRoute> routes, std::string_view role);
  // `path` is the part of the URI after "api/".
  Task<Verdict> serve(std::string_view path, const Caller& caller, Exchange& exchange) const;

 private:
  struct Entry {
    AdminRoute route;
    std::string_view role;
  };

  static bool allows(const Entry& entry, const Caller& caller);
  const AdminRoute* reader_for(const AdminRoute& route) const;
  Verdict describe(Exchange& exchange) const;

  PerWorker<AuditLog> audit_log_;
  std::vector<Entry> entries_;
};

}  // namespace sluice::features::admin
