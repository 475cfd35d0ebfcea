#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// A request that carried the admin token.
struct AdminCall {
  Exchange& exchange;
  std::vector<std::string_view> parameters;  // These are the values of each {name} in the route's path.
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
};

// A feature with this base adds its routes to the admin API and to openapi.json.
class AdminRoutes {
 public:
  virtual ~AdminRoutes() = default;
  virtual std::vector<AdminRoute> admin_routes() const = 0;
};

// Lets a feature recognise the admin token on a public route, so that it can tell the operator more.
class AdminAccess {
 public:
  virtual ~AdminAccess() = default;
  virtual bool has_admin_token(const Exchange& exchange) const = 0;
};

// Makes the reply a CSV download, unless its head has been sent.
void begin_csv(Exchange& exchange, std::string_view file_name);

}  // namespace sluice
