#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/exchange.hpp"
#include "sluice/text.hpp"

namespace sluice {

// A request that carried the admin token. Its body has been read whole.
struct AdminCall {
  // Decoded.
  std::optional<std::string> query(std::string_view name) const {
    const std::optional<std::string_view> value = find_argument(exchange.request.args, name);
    return value ? std::optional{form_decoded(*value)} : std::nullopt;
  }

  Exchange& exchange;
  std::vector<std::string_view> parameters;  // what stood for each {name} in the route's path
};

struct AdminRoute {
  std::string method;
  std::string path;     // under api/, such as "limits/{zone}"
  std::string openapi;  // the OpenAPI operation object, as JSON
  std::function<Step(AdminCall&)> run;
};

// A feature with this base adds its routes to the admin API and to openapi.json.
class AdminRoutes {
 public:
  virtual ~AdminRoutes() = default;
  virtual std::vector<AdminRoute> admin_routes() const = 0;
};

}  // namespace sluice
