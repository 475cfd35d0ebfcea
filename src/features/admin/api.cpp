#include "features/admin/api.hpp"

#include <nlohmann/json.hpp>

#include "features/admin/audited_call.hpp"
#include "sluice/base/text.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::string_view description_path = "openapi.json";
constexpr std::string_view caller_path = "whoami";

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

Api::Api(PerWorker<AuditLog> audit_log) : audit_log_(audit_log) {
  const auto on_description = [this](AdminCall& call) { return describe(call.exchange); };
  add({{"GET", std::string{description_path}, {"describeApi", "This description"}, on_description},
       {"GET", std::string{caller_path}, {"readCaller", "The name and role of the token that was sent"}}},
      "");
  const std::vector<ApiField> page{{"limit", "integer", "Up to 1000"},
                                   {"cursor", "string", "An earlier page's next_cursor"}};
  const auto on_audit = [audit_log](AdminCall& call) { return call.exchange.local(audit_log).list(call); };
  add({{"GET", "audit", {"readAuditLog", "Changes, the newest first", page}, on_audit}}, full_role);
}

void Api::add(std::vector<AdminRoute> routes, std::string_view role) {
  for (AdminRoute& route : routes) entries_.push_back({std::move(route), role});
}

bool Api::allows(const Entry& entry, const Caller& caller) {
  if (caller.role == full_role || caller.role == entry.role) return true;
  return entry.route.method == "GET" && !entry.route.shows_secret &&
         (entry.role.empty() || caller.role == read_only_role);
}

// A change belongs to the thing that its first parameter names, as a key belongs to "consumers/{name}".
const AdminRoute* Api::reader_for(const AdminRoute& route) const {
  const std::string_view thing = std::string_view{route.path}.substr(0, route.path.find('}') + 1);
  const auto reads = [thing](const Entry& entry) { return entry.route.method == "GET" && entry.route.path == thing; };
  const auto found = std::ranges::find_if(entries_, reads);
  return found == entries_.end() ? nullptr : &found->route;
}

Task<Verdict> Api::serve(std::string_view path, const Caller& caller, Exchange& exchange) const {
  const std::string_view method = exchange.request.is_head() ? "GET" : exchange.request.method;
  std::string_view allowed;
  for (const Entry& entry : entries_) {
    const AdminRoute& route = entry.route;
    std::optional<std::vector<std::string_view>> parameters = match(route.path, path);
    if (!parameters) continue;
    allowed = exchange.arena.join({allowed, allowed.empty() ? "" : ", ", route.method});
    if (route.method != method) continue;
    if (!allows(entry, caller))
      co_return exchange.fail(
          {403, "role_forbids", exchange.arena.join({"a token with the role \"", caller.role, "\" may not do this"})});
    if (route.path == caller_path) co_return exchange.respond_data({{"name", caller.name}, {"role", caller.role}});
    std::optional<Error> error;
    if (!route.streams_body) error = co_await exchange.body.load();
    if (error) co_return exchange.fail(*error);
    AdminCall call{exchange, std::move(*parameters)};
    try {
      const Step step =
          method == "GET" ? route.run(call)
                          : Step{run_audited(route, reader_for(route), call, caller, path, exchange.local(audit_log_))};
      const Verdict verdict = co_await step;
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
  for (const auto& [route, role] : entries_)
    document["paths"]["/" + route.path][lower_case(route.method)] = operation_of(route);
  const std::string text = document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
  return exchange.respond(200, exchange.arena.keep(text), "application/json");
}

}  // namespace sluice::features::admin
