#include "features/shortlink/admin_routes.hpp"

#include "features/shortlink/create_request.hpp"
#include "features/shortlink/csv_export.hpp"
#include "features/shortlink/csv_import.hpp"
#include "features/shortlink/link_changes.hpp"
#include "features/shortlink/link_search.hpp"
#include "features/shortlink/qr.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr Error not_configured{404, "links_not_configured", "no location has a shortlink_ directive"};

const std::vector<ApiField> editable{{"url", "string", "The target"},
                                     {"title", "string", ""},
                                     {"tags", "array", ""},
                                     {"starts_at", "string", "RFC 3339 or Unix seconds"},
                                     {"expires_at", "string", "RFC 3339 or Unix seconds"},
                                     {"max_visits", "integer", ""},
                                     {"status", "integer", "301, 302, 307 or 308"},
                                     {"forward_query", "boolean", ""},
                                     {"custom_code", "string", "In an edit, the earlier code goes on working"},
                                     {"rules", "array", "Objects with a url, and a device, language, country or query"},
                                     {"variants", "array", "Objects with a url and a weight"},
                                     {"fallback_url", "string", "The target once the link has expired or is used up"},
                                     {"password", "string", ""}};

}  // namespace

std::vector<AdminRoute> link_routes(const std::function<const LinkLocation*(const Exchange&)>& location_for) {
  const auto with_location = [location_for](Task<Verdict> (*run)(const LinkLocation&, AdminCall&)) {
    return [location_for, run](AdminCall& call) -> Step {
      const LinkLocation* location = location_for(call.exchange);
      return location ? Step{run(*location, call)} : Step{call.exchange.fail(not_configured)};
    };
  };
  std::vector<ApiField> creatable = editable;
  creatable.insert(creatable.end(), {{"domain", "string", "One of shortlink_domains"},
                                     {"reuse", "boolean", "Return a link that is already there"},
                                     {"urls", "array", "Up to 1000 URLs, or objects with these fields"}});
  return {
      {"GET",
       "links",
       {"listLinks",
        "A page of links, the newest first",
        {{"q", "string", "Words in the code, target, title or tags"},
         {"tag", "string", ""},
         {"limit", "integer", "Up to 1000"},
         {"cursor", "string", "An earlier page's next_cursor"}}},
       with_location(list_links)},
      {"POST",
       "links",
       {"createLink", "Create a link, or a batch", {}, creatable},
       with_location(
           [](const LinkLocation& location, AdminCall& call) { return handle_create(location, true, call.exchange); })},
      {"GET", "links/{code}", {"readLink", "One link"}, with_location(read_link)},
      {"PATCH",
       "links/{code}",
       {"editLink", "Change the fields that are given; null clears one", {}, editable},
       with_location(edit_link)},
      {"DELETE", "links/{code}", {"deleteLink", "Delete a link and its statistics"}, with_location(delete_link)},
      {"POST",
       "link-bulk",
       {"changeLinks",
        "Tag or delete up to 1000 links",
        {},
        {{"ids", "array", ""}, {"add_tags", "array", ""}, {"remove_tags", "array", ""}, {"delete", "boolean", ""}}},
       with_location(change_many_links)},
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
        {{"dry_run", "boolean", "Change nothing"},
         {"dates", "string", "dmy, mdy or ymd"},
         {"timezone", "string", "For dates that name none"},
         {"columns", "string", "Each column's field, with commas between"}}},
       with_location(import_links),
       true},
      {"GET",
       "link-export",
       {"exportLinks", "Every link, as CSV"},
       with_location(
           [](const LinkLocation& location, AdminCall& call) { return export_links(location, call.exchange); }),
       false,
       true},
  };
}

}  // namespace sluice::features::shortlink
