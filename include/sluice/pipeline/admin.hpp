#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "sluice/http/error.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// A request that carried an admin token.
struct AdminCall {
  Exchange& exchange;
  std::vector<std::string_view> parameters;  // These are the values of each {name} in the route's path.
  // A route that changes something sets these for the audit log, where its path and its reply do not tell them. Neither
  // may hold a secret.
  std::string subject;
  std::string outcome;  // This is JSON, and "null" says that nothing was changed.
};

struct ApiField {
  std::string_view name;
  std::string_view type;  // This is an OpenAPI type name.
  std::string_view description;
};

// What openapi.json says of a route.
struct ApiDescription {
  std::string_view id;
  std::string_view summary;
  std::vector<ApiField> query;
  std::vector<ApiField> body;
};

struct AdminRoute {
  std::string method;
  std::string path;  // The path is relative to api/, as in "limits/{zone}".
  ApiDescription description;
  std::function<Step(AdminCall&)> run;
  bool streams_body = false;  // Unless this is set, the body is read whole before the handler runs.
  bool shows_secret = false;  // A read-only token may not call this route.
};

// A feature with this base adds its routes to the admin API and to openapi.json.
class AdminRoutes {
 public:
  virtual ~AdminRoutes() = default;
  virtual std::vector<AdminRoute> admin_routes() const = 0;
  // The role that may use these routes and no other feature's. If it is empty, every token may read them.
  virtual std::string_view admin_role() const { return {}; }
};

// Lets a feature recognise the admin token on a public route, so that it can tell the operator more.
class AdminAccess {
 public:
  virtual ~AdminAccess() = default;
  virtual bool has_admin_token(const Exchange& exchange) const = 0;
};

inline constexpr Error changed_meanwhile{412, "changed_meanwhile",
                                         "this has been changed or deleted since it was read"};

// The version that If-Match asks for, without its quotes. It is "*" for any version, and empty without the header.
std::string_view wanted_version(const Exchange& exchange);
// Responds with an object, and gives its `version` as the ETag.
Verdict respond_versioned(Exchange& exchange, const nlohmann::json& data);

// Makes the reply a CSV download, unless its head has been sent.
void begin_csv(Exchange& exchange, std::string_view file_name);

}  // namespace sluice
