#include "features/shortlink/create_route.hpp"

#include <nlohmann/json.hpp>

#include "features/shortlink/creation.hpp"
#include "sluice/base/json.hpp"
#include "sluice/config/directive.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

constexpr std::size_t largest_batch = 1000;

// Null unless it is a batch. Throws BadInput.
Json take_batch(Json& fields) {
  if (!Fields{fields}.find("urls")) return nullptr;
  Json urls = std::move(fields["urls"]);
  if (urls.is_string()) urls = parse_json(urls.get_ref<const std::string&>());
  if (!urls.is_array() || urls.empty()) throw BadInput{"urls must be a JSON array with at least one URL"};
  if (urls.size() > largest_batch) throw BadInput{"urls may have at most 1000 entries", "too_many_urls"};
  if (Fields{fields}.find("url") || Fields{fields}.find("custom_code"))
    throw BadInput{"url and custom_code cannot stand beside urls"};
  return urls;
}

// Other fields may be for a limit's key or a form's button, but a slip in one of these would silently drop a guard.
void refuse_misspellings(const Json& fields) {
  static const std::vector<std::string_view> guards{"custom_code", "starts_at", "expires_at", "max_visits",
                                                    "forward_query"};
  for (const auto& field : fields.items()) {
    const std::string& name = field.key();
    const auto starts_alike = [&name](std::string_view guard) {
      return name != guard && starts_with_ignoring_case(name, guard.substr(0, 3)) && !suggestion(name, {guard}).empty();
    };
    if (name.size() > 6 && std::ranges::any_of(guards, starts_alike) && !name.starts_with("customer"))
      throw BadInput{"unknown field \"" + name + '"' + suggestion(name, guards)};
  }
}

Draft draft_of(const Json& fields) {
  refuse_misspellings(fields);
  Draft draft = read_draft(Fields{fields});
  require_future_expiry(draft.link);
  return draft;
}

// What stands beside `urls` applies to each entry that does not say otherwise.
Task<Created> create_entry(Json entry, const Json& shared, const Site& site, Exchange& exchange) {
  Draft draft;
  try {
    if (!entry.is_object()) entry = {{"url", std::move(entry)}};
    entry.insert(shared.begin(), shared.end());
    draft = draft_of(entry);
  } catch (const BadInput& fault) {
    co_return Created{Error{400, fault.label, exchange.arena.keep(fault.what())}};
  }
  Created created = co_await create_link(std::move(draft), site, exchange);
  co_return created;
}

void append_result(std::string& out, const Created& created, std::string_view base_url) {
  if (const std::optional<Error>& error = created.error) {
    out += json_text({{"code", error->status}, {"error", error->label}, {"msg", error->message}});
    return;
  }
  out.append(R"({"short_code":")").append(created.link.code).append(R"(","short_url":")");
  append_json_escaped(out, base_url);
  out.append(created.link.code).append(R"(","long_url":")");
  append_json_escaped(out, created.link.url);
  out += '"';
  if (created.link.expires_at != 0) append_integer(out.append(R"(,"expires_at":)"), created.link.expires_at);
  out += created.reused ? R"(,"reused":true})" : "}";
}

Task<Verdict> answer_batch(Json& urls, const Json& fields, const Site& site, Exchange& exchange) {
  Json shared = Json::object();
  for (const char* name :
       {"title", "tags", "starts_at", "expires_at", "max_visits", "status", "forward_query", "reuse"}) {
    if (fields.contains(name)) shared[name] = fields[name];
  }
  // Checked once, since a large one would otherwise be copied for every entry before it is refused.
  Json sample = fields;
  sample["url"] = "http://localhost/";
  const Draft common = draft_of(sample);
  if (shared.contains("title")) shared["title"] = common.link.title;
  if (shared.contains("tags")) shared["tags"] = common.link.tags;

  std::vector<Task<Created>> creations;
  creations.reserve(urls.size());
  for (Json& entry : urls) creations.push_back(create_entry(std::move(entry), shared, site, exchange));
  const std::string base_url = site.base_url(exchange);
  std::string data;
  bool redis_failed_all = true;
  for (const Task<Created>& creation : creations) {
    const Created created = co_await creation;
    redis_failed_all = redis_failed_all && created.error && created.error->fault == Fault::redis;
    append_result(data += data.empty() ? '[' : ',', created, base_url);
  }
  co_return redis_failed_all ? exchange.fail(errors::redis_unavailable) : exchange.respond_data_text(data + ']');
}

}  // namespace

Task<Verdict> answer_create(const Site& site, Exchange& exchange) {
  try {
    Json fields = read_fields(exchange);
    Json urls = take_batch(fields);
    if (!urls.is_null()) {
      const Verdict verdict = co_await answer_batch(urls, fields, site, exchange);
      co_return verdict;
    }
    Draft draft = draft_of(fields);
    const Created created = co_await create_link(std::move(draft), site, exchange);
    if (created.error) co_return exchange.fail(*created.error);
    std::string data;
    data.reserve(256);
    append_result(data, created, site.base_url(exchange));
    co_return exchange.respond_data_text(data);
  } catch (const BadInput& fault) {
    co_return fault.refuse(exchange);
  }
}

// A request that will be refused counts as one.
Value count_of_links(Exchange& exchange) {
  try {
    Json fields = read_fields(exchange);
    return exchange.arena.keep_integer(static_cast<std::int64_t>(std::max<std::size_t>(1, take_batch(fields).size())));
  } catch (const BadInput&) {
    return "1";
  }
}

}  // namespace sluice::features::shortlink
