#include "features/admin/api.hpp"

#include <nlohmann/json.hpp>

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::string_view description_path = "openapi.json";
constexpr std::string_view description_operation = R"({"operationId":"describeApi","tags":["gateway"],
    "summary":"This description","responses":{"200":{"description":"An OpenAPI document"}}})";

std::optional<std::vector<std::string_view>> match(std::string_view pattern, std::string_view path) {
  std::vector<std::string_view> parameters;
  while (!pattern.empty() || !path.empty()) {
    const std::string_view wanted = take_until(pattern, '/');
    const std::string_view given = take_until(path, '/');
    if (wanted.starts_with('{') && !given.empty()) {
      parameters.push_back(given);
    } else if (wanted != given) {
      return std::nullopt;
    }
  }
  return parameters;
}

}  // namespace

Api::Api(std::vector<AdminRoute> routes) : routes_(std::move(routes)) {
  routes_.push_back({"GET", std::string{description_path}, std::string{description_operation},
                     [this](AdminCall& call) { return describe(call.exchange); }});
}

Task<Verdict> Api::serve(std::string_view path, Exchange& exchange) const {
  const std::string_view method = exchange.request.is_head() ? "GET" : exchange.request.method;
  std::string_view allowed;
  for (const AdminRoute& route : routes_) {
    std::optional<std::vector<std::string_view>> parameters = match(route.path, path);
    if (!parameters) continue;
    allowed = exchange.arena.join({allowed, allowed.empty() ? "" : ", ", route.method});
    if (route.method != method) continue;
    const std::optional<Error> error = co_await exchange.read_whole_body();
    if (error) co_return exchange.fail(*error);
    AdminCall call{exchange, std::move(*parameters)};
    const Verdict verdict = co_await route.run(call);
    co_return verdict;
  }
  if (allowed.empty()) co_return exchange.fail(errors::not_found.saying("no such route; openapi.json lists them"));
  exchange.response.headers.set("Allow", allowed);
  co_return exchange.fail(errors::method_not_allowed);
}

Verdict Api::describe(Exchange& exchange) const {
  const std::string_view uri = exchange.request.uri;
  Json document{{"openapi", "3.0.3"},
                {"info", {{"title", "Sluice admin API"}, {"version", SLUICE_VERSION}}},
                {"servers", Json::array({{{"url", uri.substr(0, uri.rfind(description_path) - 1)}}})},
                {"components", {{"securitySchemes", {{"token", {{"type", "http"}, {"scheme", "bearer"}}}}}}},
                {"security", Json::array({{{"token", Json::array()}}})}};
  for (const AdminRoute& route : routes_) {
    Json& operation = document["paths"]["/" + route.path][lower_case(route.method)] = Json::parse(route.openapi);
    operation["responses"]["401"] = {{"description", "The admin token is missing or wrong"}};
  }
  const std::string text = document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  return exchange.respond(200, exchange.arena.keep(text), "application/json");
}

}  // namespace sluice::features::admin
