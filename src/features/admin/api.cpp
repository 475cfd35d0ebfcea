#include "features/admin/api.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::string_view description_path = "openapi.json";

Json schema_of(const ApiField& field) {
  Json schema{{"type", field.type}};
  if (field.type == "array") schema["items"] = Json::object();
  if (!field.description.empty()) schema["description"] = field.description;
  return schema;
}

Json operation_of(const AdminRoute& route) {
  const ApiDescription& about = route.description;
  Json operation{{"operationId", about.id}, {"summary", about.summary}, {"parameters", Json::array()}};
  for (std::string_view rest = route.path; !rest.empty();) {
    const std::string_view segment = take_until(rest, '/');
    if (!segment.starts_with('{')) continue;
    operation["parameters"].push_back({{"name", segment.substr(1, segment.size() - 2)},
                                       {"in", "path"},
                                       {"required", true},
                                       {"schema", {{"type", "string"}}}});
  }
  for (const ApiField& field : about.query)
    operation["parameters"].push_back({{"name", field.name}, {"in", "query"}, {"schema", schema_of(field)}});
  for (const ApiField& field : about.body) {
    Json& schema = operation["requestBody"]["content"]["application/json"]["schema"];
    schema["type"] = "object";
    schema["properties"][std::string{field.name}] = schema_of(field);
  }
  if (route.streams_body) operation["requestBody"]["content"]["text/csv"]["schema"]["type"] = "string";
  operation["responses"]["200"]["description"] = R"({"code":200,"data":...}, unless it is a file)";
  operation["responses"]["401"]["description"] = "The admin token is missing or wrong";
  operation["responses"]["default"]["description"] = R"({"code":STATUS,"error":LABEL,"msg":CAUSE})";
  return operation;
}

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
  routes_.push_back(
      {"GET", std::string{description_path}, {"describeApi", "This description"}, [this](AdminCall& call) {
         return describe(call.exchange);
       }});
}

Task<Verdict> Api::serve(std::string_view path, Exchange& exchange) const {
  const std::string_view method = exchange.request.is_head() ? "GET" : exchange.request.method;
  std::string_view allowed;
  for (const AdminRoute& route : routes_) {
    std::optional<std::vector<std::string_view>> parameters = match(route.path, path);
    if (!parameters) continue;
    allowed = exchange.arena.join({allowed, allowed.empty() ? "" : ", ", route.method});
    if (route.method != method) continue;
    std::optional<Error> error;
    if (!route.streams_body) error = co_await exchange.body.load();
    if (error) co_return exchange.fail(*error);
    AdminCall call{exchange, std::move(*parameters)};
    try {
      const Verdict verdict = co_await route.run(call);
      co_return verdict;
    } catch (const BadInput& fault) {
      co_return fault.refuse(exchange);
    }
  }
  if (allowed.empty()) co_return exchange.fail(errors::not_found.saying("no such route; openapi.json lists them"));
  co_return exchange.refuse_method(allowed);
}

Verdict Api::describe(Exchange& exchange) const {
  const std::string_view uri = exchange.request.uri;
  Json document{{"openapi", "3.0.3"},
                {"info", {{"title", "Sluice admin API"}, {"version", SLUICE_VERSION}}},
                {"servers", Json::array({{{"url", uri.substr(0, uri.rfind(description_path) - 1)}}})},
                {"components", {{"securitySchemes", {{"token", {{"type", "http"}, {"scheme", "bearer"}}}}}}},
                {"security", Json::array({{{"token", Json::array()}}})}};
  for (const AdminRoute& route : routes_)
    document["paths"]["/" + route.path][lower_case(route.method)] = operation_of(route);
  const std::string text = document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  return exchange.respond(200, exchange.arena.keep(text), "application/json");
}

}  // namespace sluice::features::admin
