#include "features/shortlink/admin_routes.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "features/shortlink/create_request.hpp"
#include "features/shortlink/csv_export.hpp"
#include "features/shortlink/csv_import.hpp"
#include "features/shortlink/draft.hpp"
#include "features/shortlink/link_scan.hpp"
#include "features/shortlink/qr.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/base/unix_time.hpp"

namespace sluice::features::shortlink {
namespace {

using Json = nlohmann::json;

// A search stops after examining this many links, and returns its matches with a cursor to continue from.
constexpr std::size_t max_searched = 20'000;
constexpr std::size_t searched_at_once = 500;
constexpr Error not_configured{404, "links_not_configured", "no location has a shortlink_ directive"};

struct Filter {
  bool is_empty() const { return text.empty() && tag.empty(); }
  bool passes(const Link& link) const {
    const auto has_text = [this](const std::string& field) {
      return lower_case(field).find(text) != std::string::npos;
    };
    if (!tag.empty() && std::ranges::count(link.tags, tag) == 0) return false;
    return text.empty() || has_text(link.code) || has_text(link.url) || has_text(form_decoded(link.url)) ||
           has_text(link.title) || std::ranges::any_of(link.tags, has_text);
  }

  std::string text;
  std::string tag;
};

Task<std::optional<std::int64_t>> count_links(LinkStore& store) {
  std::array<RedisWords, Keys::partitions> commands;
  std::array<Task<RedisResult>, Keys::partitions> counts;
  for (std::size_t i = 0; i < commands.size(); ++i) {
    commands[i].add("ZCARD").add(store.keys().index(i));
    counts[i] = store.redis().call(commands[i], commands[i][1]);
  }
  std::int64_t total = 0;
  for (const Task<RedisResult>& count : counts) {
    const RedisResult result = co_await count;
    if (!result.ok()) co_return std::nullopt;
    total += result.value().integer();
  }
  co_return total;
}

Task<Verdict> list(const LinkLocation& location, AdminCall& call) {
  Exchange& exchange = call.exchange;
  LinkStore& store = location.service(exchange).store;
  const auto limit = static_cast<std::size_t>(query_integer(exchange, "limit", 1, 1000, 50));
  const std::string wanted{trim(exchange.query("q").value_or(exchange.query("search").value_or("")))};
  const std::string base_url = location.base_url(exchange);
  // A search for a whole short URL is treated as a search for its code.
  const Filter filter{lower_case(wanted.substr(wanted.starts_with(base_url) ? base_url.size() : 0)),
                      exchange.query("tag").value_or("")};
  std::string cursor = exchange.query("cursor").value_or("");
  if (!cursor.empty() && (!is_digit(cursor[0]) || !is_code(code_in_index_entry(cursor))))
    throw BadInput{"cursor must be an earlier page's next_cursor"};

  const Task<std::optional<std::int64_t>> counting = count_links(store);
  LinkScan scan{store, cursor};
  LinkScan::Links page;
  bool more = true;
  for (std::size_t searched = 0; more && page.size() < limit && searched < max_searched; searched += searched_at_once) {
    const std::optional<LinkScan::Links> links =
        co_await scan.next(filter.is_empty() ? limit - page.size() : searched_at_once);
    if (!links) co_return exchange.fail(errors::redis_unavailable);
    std::ranges::copy_if(*links, std::back_inserter(page),
                         [&filter](const auto& link) { return filter.passes(*link); });
    more = !scan.ended() || page.size() > limit;
    cursor = page.size() > limit ? page[limit - 1]->index_entry() : scan.position();
  }
  page.resize(std::min(page.size(), limit));
  const std::optional<std::vector<Usage>> usages = co_await usages_of(page, store);
  const std::optional<std::int64_t> total = co_await counting;
  if (!usages || !total) co_return exchange.fail(errors::redis_unavailable);
  Json described = Json::array();
  for (std::size_t i = 0; i < page.size(); ++i) described.push_back(describe(*page[i], (*usages)[i], base_url));
  co_return exchange.respond_data(
      {{"links", described}, {"next_cursor", more ? Json(cursor) : Json{}}, {"total", *total}});
}

Task<Verdict> read(const LinkLocation& location, AdminCall& call) {
  LinkStore& store = location.service(call.exchange).store;
  const LinkLookup found = co_await store.load(call.parameters[0]);
  if (found.available && !found.link) co_return call.exchange.fail(link_not_found);
  std::optional<Usage> usage;
  if (found.link) usage = co_await store.usage(found.link->code);
  if (!usage) co_return call.exchange.fail(errors::redis_unavailable);
  co_return call.exchange.respond_data(describe(*found.link, *usage, location.base_url(call.exchange)));
}

// Edits a link, or deletes the link if `given` is absent.
Task<Verdict> change(const LinkLocation& location, AdminCall& call, std::optional<Json> given) {
  LinkService& service = location.service(call.exchange);
  const std::string_view code = call.parameters[0];
  if (given) {
    const Fields fields{*given};
    fields.refuse_all_but(
        {"url", "title", "tags", "starts_at", "expires_at", "max_visits", "status", "forward_query", "custom_code"});
    if (fields.text("custom_code", 4096).value_or(std::string{code}) != code)
      throw BadInput{"a link's code cannot be changed; create another link"};
  }
  std::int64_t active_change = 0;
  const LinkStore::Change how = [&given, &active_change](Link& link) {
    const auto is_active = [&link] { return link.state(unix_time()) == Link::State::expired ? 0 : 1; };
    active_change = -is_active();
    if (given) edit(link, Fields{*given});
    if (given) active_change += is_active();
    return given.has_value();
  };
  LinkStore::Result result = co_await service.store.change(code, how);
  if (result == LinkStore::Result::missing && !given) result = co_await service.store.free_code(code);
  if (result != LinkStore::Result::done)
    co_return call.exchange.fail(result == LinkStore::Result::missing ? link_not_found : errors::redis_unavailable);
  service.shared->adjust_active(active_change);
  if (!given) co_return call.exchange.respond_data({{"short_code", code}, {"deleted", true}});
  const Verdict verdict = co_await read(location, call);
  co_return verdict;
}

const std::vector<ApiField> editable{{"url", "string", "The target"},
                                     {"title", "string", ""},
                                     {"tags", "array", ""},
                                     {"starts_at", "string", "RFC 3339 or Unix seconds"},
                                     {"expires_at", "string", "RFC 3339 or Unix seconds"},
                                     {"max_visits", "integer", ""},
                                     {"status", "integer", "301, 302, 307 or 308"},
                                     {"forward_query", "boolean", ""}};

}  // namespace

std::vector<AdminRoute> link_routes(const std::function<const LinkLocation*(const Exchange&)>& location_for) {
  const auto with_location = [location_for](Task<Verdict> (*run)(const LinkLocation&, AdminCall&)) {
    return [location_for, run](AdminCall& call) -> Step {
      const LinkLocation* location = location_for(call.exchange);
      return location ? Step{run(*location, call)} : Step{call.exchange.fail(not_configured)};
    };
  };
  std::vector<ApiField> creatable = editable;
  creatable.insert(creatable.end(), {{"custom_code", "string", ""},
                                     {"reuse", "boolean", "Return a link that is already there"},
                                     {"urls", "array", "Up to 1000 URLs, or objects with these fields"}});
  return {
      {"GET",
       "links",
       {"listLinks",
        "A page of links, the newest first",
        {{"q", "string", "Text in the code, target, title or tags"},
         {"tag", "string", ""},
         {"limit", "integer", "Up to 1000"},
         {"cursor", "string", "An earlier page's next_cursor"}}},
       with_location(list)},
      {"POST",
       "links",
       {"createLink", "Create a link, or a batch", {}, creatable},
       with_location(
           [](const LinkLocation& location, AdminCall& call) { return handle_create(location, call.exchange); })},
      {"GET", "links/{code}", {"readLink", "One link"}, with_location(read)},
      {"PATCH",
       "links/{code}",
       {"editLink", "Change the fields that are given; null clears one", {}, editable},
       with_location([](const LinkLocation& location, AdminCall& call) {
         return change(location, call, read_fields(call.exchange));
       })},
      {"DELETE",
       "links/{code}",
       {"deleteLink", "Delete a link and its statistics"},
       with_location(
           [](const LinkLocation& location, AdminCall& call) { return change(location, call, std::nullopt); })},
      {"GET",
       "links/{code}/stats",
       {"readLinkStatistics", "A link with all its statistics", {{"visits", "integer", "How many, up to 1000"}}},
       with_location([](const LinkLocation& location, AdminCall& call) {
         return handle_statistics(std::string{call.parameters[0]}, Audience::admin,
                                  query_integer(call.exchange, "visits", 1, 1000, 1000), location, call.exchange);
       })},
      {"GET",
       "links/{code}/qr",
       {"readLinkQr",
        "The short URL as a QR code",
        {{"format", "string", "png or svg"}, {"size", "integer", "In pixels"}}},
       with_location([](const LinkLocation& location, AdminCall& call) {
         return handle_qr(std::string{call.parameters[0]}, location, call.exchange);
       })},
      {"POST",
       "link-import",
       {"importLinks",
        "Import the CSV file that is the body",
        {{"dry_run", "boolean", "Change nothing"}, {"dates", "string", "dmy, mdy or ymd"}}},
       with_location(
           [](const LinkLocation& location, AdminCall& call) { return import_links(location, call.exchange); }),
       true},
      {"GET",
       "link-export",
       {"exportLinks", "Every link, as CSV"},
       with_location(
           [](const LinkLocation& location, AdminCall& call) { return export_links(location, call.exchange); })},
  };
}

}  // namespace sluice::features::shortlink
