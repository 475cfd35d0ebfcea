#include "features/shortlink/create_request.hpp"

#include <nlohmann/json.hpp>

#include "features/shortlink/link_creator.hpp"
#include "features/shortlink/password.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/base/json.hpp"
#include "sluice/config/directive.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

constexpr std::size_t largest_batch = 1000;

// Moves the `urls` array out of the fields, or returns null if the request is not a batch. Throws BadInput.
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

// Unknown fields are allowed, since a rate limit's key or a form's button may use them. A near miss of one of these
// names is refused, because ignoring it would silently drop a restriction on the link.
void refuse_misspellings(const Json& fields) {
  static const std::vector<std::string_view> restrictions{"custom_code", "starts_at",     "expires_at",
                                                          "max_visits",  "forward_query", "password"};
  for (const auto& field : fields.items()) {
    const std::string& name = field.key();
    const auto starts_alike = [&name](std::string_view restriction) {
      return name != restriction && starts_with_ignoring_case(name, restriction.substr(0, 3)) &&
             !suggestion(name, {restriction}).empty();
    };
    if (name.size() > 6 && std::ranges::any_of(restrictions, starts_alike) && !name.starts_with("customer"))
      throw BadInput{"unknown field \"" + name + '"' + suggestion(name, restrictions)};
  }
}

Draft draft_of(const Json& fields, const LinkLocation& location) {
  refuse_misspellings(fields);
  Draft draft = read_draft(Fields{fields}, location.settings);
  require_future_expiry(draft.link);
  return draft;
}

// Creates one link of a batch. The fields beside `urls`, given in `shared`, are defaults for the entry.
Task<CreateResult> create_entry(Json entry, const Json& shared, const LinkLocation& location, Exchange& exchange) {
  Draft draft;
  try {
    if (!entry.is_object()) entry = {{"url", std::move(entry)}};
    entry.insert(shared.begin(), shared.end());
    draft = draft_of(entry, location);
  } catch (const BadInput& invalid) {
    co_return CreateResult{Error{400, invalid.label, exchange.arena.keep(invalid.what())}};
  }
  CreateResult created = co_await create_link(std::move(draft), location, exchange);
  co_return created;
}

// Describes the result for the client, and tells the webhook of a new link.
void append_result(std::string& out, const CreateResult& created, const LinkLocation& location, Exchange& exchange) {
  if (const std::optional<Error>& error = created.error) {
    out += json_text({{"code", error->status}, {"error", error->label}, {"msg", error->message}});
    return;
  }
  const std::string short_url = location.short_url(created.link.name(), exchange);
  if (location.settings.events && !created.reused)
    exchange.local(*location.settings.events).add(LinkEvents::Kind::created, describe(created.link, {}, short_url));
  out.append(R"({"short_code":")").append(code_of(created.link.name()));
  if (const std::string_view domain = domain_of(created.link.name()); !domain.empty())
    out.append(R"(","domain":")").append(domain);
  append_json_escaped(out.append(R"(","short_url":")"), short_url);
  out.append(R"(","long_url":")");
  append_json_escaped(out, created.link.url);
  out += '"';
  if (created.link.expires_at != 0) append_integer(out.append(R"(,"expires_at":)"), created.link.expires_at);
  out += created.reused ? R"(,"reused":true})" : "}";
}

Task<Verdict> handle_batch(Json& urls, const Json& fields, const LinkLocation& location, Exchange& exchange) {
  Json shared = Json::object();
  for (const char* name : {"title", "tags", "starts_at", "expires_at", "max_visits", "status", "forward_query", "reuse",
                           "domain", "rules", "variants", "fallback_url", "password_hash"}) {
    if (fields.contains(name)) shared[name] = fields[name];
  }
  // The shared fields are validated once here. Otherwise an oversized field would be copied for every entry before
  // being refused.
  Json sample = fields;
  sample["url"] = "http://localhost/";
  const Draft validated = draft_of(sample, location);
  if (shared.contains("title")) shared["title"] = validated.link.title;
  if (shared.contains("tags")) shared["tags"] = validated.link.tags;

  if (shared.contains("rules")) shared["rules"] = validated.link.rules;
  if (shared.contains("variants")) shared["variants"] = validated.link.variants;
  if (shared.contains("fallback_url")) shared["fallback_url"] = validated.link.fallback_url;

  std::vector<Task<CreateResult>> creations;
  creations.reserve(urls.size());
  for (Json& entry : urls) creations.push_back(create_entry(std::move(entry), shared, location, exchange));

  std::string data;
  bool redis_failed_all = true;
  for (const Task<CreateResult>& creation : creations) {
    const CreateResult created = co_await creation;
    redis_failed_all = redis_failed_all && created.error && created.error->fault == Fault::redis;
    append_result(data += data.empty() ? '[' : ',', created, location, exchange);
  }
  co_return redis_failed_all ? exchange.fail(errors::redis_unavailable) : exchange.respond_data_text(data + ']');
}

}  // namespace

Task<Verdict> handle_create(const LinkLocation& location, bool is_operator, Exchange& exchange) {
  try {
    Json fields = read_fields(exchange);
    if (!is_operator && location.settings.has_domain(exchange.request.host))
      fields.emplace("domain", exchange.request.host);
    if (fields.contains("password")) co_await hash_password_field(exchange.worker->loop(), fields);
    Json urls = take_batch(fields);
    if (!urls.is_null()) {
      const Verdict verdict = co_await handle_batch(urls, fields, location, exchange);
      co_return verdict;
    }
    Draft draft = draft_of(fields, location);
    draft.may_shadow = is_operator && !draft.link.stored_name.empty();
    const CreateResult created = co_await create_link(std::move(draft), location, exchange);
    if (created.error) co_return exchange.fail(*created.error);
    std::string data;
    data.reserve(256);
    append_result(data, created, location, exchange);
    co_return exchange.respond_data_text(data);
  } catch (const BadInput& invalid) {
    co_return invalid.refuse(exchange);
  }
}

// An invalid request counts as one link.
Value count_of_links(Exchange& exchange) {
  try {
    Json fields = read_fields(exchange);
    return exchange.arena.keep_integer(static_cast<std::int64_t>(std::max<std::size_t>(1, take_batch(fields).size())));
  } catch (const BadInput&) {
    return "1";
  }
}

}  // namespace sluice::features::shortlink
