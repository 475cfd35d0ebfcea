#include "features/admin/audited_call.hpp"

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

Json data_in(const Response& response) {
  const Json reply = parse_json(response.body);
  return response.status == 200 && reply.is_object() ? reply.value("data", Json{}) : Json{};
}

// The reader answers the same request, so whatever reply that request has is put aside meanwhile.
Task<Json> read_state(const AdminRoute* reader, const AdminCall& call) {
  if (!reader) co_return Json{};
  Exchange& exchange = call.exchange;
  const Response response = exchange.response;
  const std::optional<Error> error = exchange.error;
  AdminCall reading{exchange, call.parameters};
  Json state;
  try {
    const Step step = reader->run(reading);
    co_await step;
    state = data_in(exchange.response);
  } catch (const BadInput&) {
    // The change is refused for the same reason.
  }
  exchange.response = response;
  exchange.error = error;
  co_return state;
}

// A limit's key may be a credential, and the call's subject names it safely.
void keep_differences(Json& before, Json& after) {
  for (Json* state : {&before, &after}) {
    if (!state->is_object()) continue;
    for (const char* name : {"version", "key"}) state->erase(name);
  }
  if (!before.is_object() || !after.is_object()) return;
  const Json original = before;
  for (const auto& [name, value] : original.items()) {
    if (after.contains(name) && after[name] == value) {
      before.erase(name);
      after.erase(name);
    }
  }
}

// These show that a secret was changed, although no value does.
Json names_of_fields(const Exchange& exchange) {
  constexpr std::size_t most_names = 32;
  Json names = Json::array();
  try {
    const Json fields = read_fields(exchange);
    for (const auto& field : fields.items()) {
      if (names.size() < most_names) names.push_back(field.key().substr(0, 64));
    }
  } catch (const BadInput&) {
    // The route took no fields.
  }
  return names;
}

}  // namespace

Task<Verdict> run_audited(const AdminRoute& route, const AdminRoute* reader, AdminCall& call, const Caller& caller,
                          std::string_view path, AuditLog& log) {
  constexpr std::size_t longest_subject = 1024;
  Exchange& exchange = call.exchange;
  Json before = co_await read_state(reader, call);
  const Step step = route.run(call);
  const Verdict verdict = co_await step;

  // After a server's error the change may have been made all the same.
  const int status = exchange.response.status;
  if (status / 100 == 4 || call.outcome == "null") co_return verdict;
  Json after = call.outcome.empty() ? data_in(exchange.response) : parse_json(call.outcome);
  if (reader) after = co_await read_state(reader, call);
  keep_differences(before, after);
  const Task<> adding = log.add({{"who", caller.name},
                                 {"address", exchange.client.text},
                                 {"action", route.description.id},
                                 {"path", path.substr(0, longest_subject)},
                                 {"subject", call.subject.substr(0, longest_subject)},
                                 {"status", status},
                                 {"fields", route.streams_body ? Json::array() : names_of_fields(exchange)},
                                 {"before", before},
                                 {"after", after}});
  co_await adding;
  co_return verdict;
}

}  // namespace sluice::features::admin
