#include "features/shortlink/link_changes.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "features/shortlink/link_creator.hpp"
#include "features/shortlink/password.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;
using Result = LinkStore::Result;

constexpr std::size_t most_links_at_once = 1000;
constexpr std::size_t most_aliases = 32;

// A change throws this to leave the link as it is.
struct VersionConflict : std::exception {};

void check_version(const Link& link, std::string_view wanted) {
  if (!wanted.empty() && wanted != "*" && wanted != link.version()) throw VersionConflict{};
}

std::optional<Error> error_of(Result result) {
  if (result == Result::done) return std::nullopt;
  if (result == Result::refused)
    return errors::redis_unavailable.saying("the link is being changed by too many requests at once");
  return result == Result::missing ? link_not_found : errors::redis_unavailable;
}

// Keeps the count of active links right, whether `change` edits the link or deletes it.
Task<std::optional<Error>> change_link(LinkService& service, std::string name, LinkStore::Change change) {
  const LinkLookup found = co_await service.store.load(name);
  if (!found.available) co_return errors::redis_unavailable;
  if (found.link) name = found.link->stored_name;
  std::int64_t active_change = 0;
  const LinkStore::Change counted = [&change, &active_change](Link& link) {
    const auto is_active = [&link] { return link.state(unix_time()) == Link::State::expired ? 0 : 1; };
    active_change = -is_active();
    const bool is_kept = change(link);
    if (is_kept) active_change += is_active();
    return is_kept;
  };
  try {
    const Result result = co_await service.store.change(name, counted);
    if (result == Result::done) service.shared->adjust_active(active_change);
    co_return error_of(result);
  } catch (const VersionConflict&) {
    co_return changed_meanwhile;
  }
}

Task<std::optional<Error>> remove_link(LinkService& service, std::string name, std::string_view version) {
  std::vector<std::string> aliases;
  const LinkStore::Change remove = [&aliases, version](Link& link) {
    check_version(link, version);
    aliases = link.aliases;
    return false;
  };
  const std::optional<Error> error = co_await change_link(service, name, remove);
  if (error && error->label == link_not_found.label) {
    const Result freed = co_await service.store.free_name(name);
    co_return error_of(freed);
  }
  if (error) co_return error;
  for (const std::string& alias : aliases) co_await service.store.free_name(alias);
  co_return std::nullopt;
}

std::vector<std::string> read_names(const Fields& fields) {
  const Json* ids = fields.find("ids");
  if (!ids || !ids->is_array() || ids->empty() || ids->size() > most_links_at_once ||
      !std::ranges::all_of(*ids, &Json::is_string))
    throw BadInput{"ids must be a list of 1 to 1000 texts"};
  std::vector<std::string> names;
  for (const Json& id : *ids) {
    if (std::ranges::count(names, id.get<std::string>()) == 0) names.push_back(id);
  }
  return names;
}

Task<std::optional<Error>> retag(LinkService& service, std::string name, const std::vector<std::string>& added,
                                 const std::vector<std::string>& removed) {
  const LinkStore::Change change = [&added, &removed](Link& link) {
    std::erase_if(link.tags, [&removed](const std::string& tag) { return std::ranges::count(removed, tag) > 0; });
    link.tags.insert(link.tags.end(), added.begin(), added.end());
    link.tags = read_tags(link.tags);
    return true;
  };
  try {
    co_return co_await change_link(service, name, change);
  } catch (const BadInput&) {
    co_return Error{400, "too_many_tags", "a link may have at most 32 tags"};
  }
}

// Reserves the name, unless the link has it already. The link does not list the name yet.
Task<std::optional<Error>> reserve_alias(const Link& link, const std::string& name, const LinkLocation& location,
                                         Exchange& exchange) {
  if (name == link.stored_name) co_return std::nullopt;
  if (link.aliases.size() >= most_aliases && std::ranges::count(link.aliases, name) == 0)
    co_return Error{400, "too_many_aliases", "a link may be given at most 32 further codes"};
  const Task<bool> routing = location.is_routable(name, exchange);
  const bool is_reachable = co_await routing;
  if (!is_reachable) co_return code_unreachable;
  const Result result = co_await location.service(exchange).store.insert_alias(name, link);
  co_return result == Result::refused ? code_taken : error_of(result);
}

void list_alias(Link& link, const std::string& name, bool is_shown) {
  if (name != link.stored_name && std::ranges::count(link.aliases, name) == 0) link.aliases.push_back(name);
  if (is_shown) link.new_name = name == link.stored_name ? "" : name;
}

}  // namespace

Task<std::optional<Error>> add_alias(const Link& link, std::string name, const LinkLocation& location,
                                     Exchange& exchange) {
  const std::optional<Error> error = co_await reserve_alias(link, name, location, exchange);
  if (error) co_return error;
  const LinkStore::Change change = [&name](Link& stored) {
    list_alias(stored, name, false);
    return true;
  };
  co_return co_await change_link(location.service(exchange), link.stored_name, change);
}

Task<Verdict> read_link(const LinkLocation& location, AdminCall& call) {
  LinkStore& store = location.service(call.exchange).store;
  const LinkLookup found = co_await store.load(call.parameters[0]);
  if (found.available && !found.link) co_return call.exchange.fail(link_not_found);
  std::optional<Usage> usage;
  if (found.link) usage = co_await store.usage(found.link->stored_name);
  if (!usage) co_return call.exchange.fail(errors::redis_unavailable);
  co_return respond_versioned(call.exchange,
                              describe(*found.link, *usage, location.short_url(found.link->name(), call.exchange)));
}

Task<Verdict> edit_link(const LinkLocation& location, AdminCall& call) {
  Exchange& exchange = call.exchange;
  LinkService& service = location.service(exchange);
  Json given = read_fields(exchange);
  const Fields fields{given};
  fields.refuse_all_but({"url", "title", "tags", "starts_at", "expires_at", "max_visits", "status", "forward_query",
                         "custom_code", "rules", "variants", "fallback_url", "password"});
  co_await hash_password_field(exchange.worker->loop(), given);
  const std::string_view version = wanted_version(exchange);
  const std::string code = read_code(fields);

  std::string new_name;
  const LinkStore::Change change = [&](Link& link) {
    check_version(link, version);
    edit(link, fields, location.settings.schemes);
    if (!new_name.empty()) list_alias(link, new_name, true);
    return true;
  };
  LinkLookup found;
  if (!code.empty()) found = co_await service.store.load(call.parameters[0]);
  if (!code.empty() && !found.available) co_return exchange.fail(errors::redis_unavailable);
  if (found.link) {
    // The edit is tried on a copy first, so that one which would be refused reserves no name.
    Link copy = *found.link;
    if (!version.empty() && version != "*" && version != copy.version()) co_return exchange.fail(changed_meanwhile);
    change(copy);
    new_name = link_name(code, domain_of(copy.stored_name));
    const std::optional<Error> error = co_await reserve_alias(copy, new_name, location, exchange);
    if (error) co_return exchange.fail(*error);
  }
  const std::optional<Error> error = co_await change_link(service, std::string{call.parameters[0]}, change);
  if (error && found.link) co_await service.store.withdraw_alias(new_name, *found.link);
  if (error)
    co_return exchange.fail(!version.empty() && error->label == link_not_found.label ? changed_meanwhile : *error);
  co_return co_await read_link(location, call);
}

Task<Verdict> delete_link(const LinkLocation& location, AdminCall& call) {
  const std::string name{call.parameters[0]};
  const std::optional<Error> error =
      co_await remove_link(location.service(call.exchange), name, wanted_version(call.exchange));
  co_return error ? call.exchange.fail(*error)
                  : call.exchange.respond_data({{"short_code", code_of(name)}, {"deleted", true}});
}

Task<Verdict> change_many_links(const LinkLocation& location, AdminCall& call) {
  const Json given = read_fields(call.exchange);
  const Fields fields{given};
  fields.refuse_all_but({"ids", "add_tags", "remove_tags", "delete"});
  const std::vector<std::string> names = read_names(fields);
  const auto tags_in = [&fields](const char* name) {
    return fields.find(name) ? read_tags(*fields.find(name)) : std::vector<std::string>{};
  };
  const std::vector<std::string> added = tags_in("add_tags");
  const std::vector<std::string> removed = tags_in("remove_tags");
  const bool deletes = fields.flag("delete").value_or(false);
  if (deletes != (added.empty() && removed.empty())) throw BadInput{"give either delete, or add_tags or remove_tags"};

  LinkService& service = location.service(call.exchange);
  std::vector<Task<std::optional<Error>>> changes;
  changes.reserve(names.size());
  for (const std::string& name : names)
    changes.push_back(deletes ? remove_link(service, name, "") : retag(service, name, added, removed));
  Json outcome{{"changed", Json::array()},
               {"failed", Json::array()},
               {"deleted", deletes},
               {"added_tags", added},
               {"removed_tags", removed}};
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::optional<Error> error = co_await changes[i];
    if (error) outcome["failed"].push_back({{"id", names[i]}, {"error", error->label}, {"msg", error->message}});
    if (!error) outcome["changed"].push_back(names[i]);
  }
  co_return call.exchange.respond_data(outcome);
}

}  // namespace sluice::features::shortlink
