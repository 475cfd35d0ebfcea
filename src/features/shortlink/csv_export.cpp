#include "features/shortlink/csv_export.hpp"

#include <fmt/format.h>

#include "features/shortlink/link_scan.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t links_per_piece = 500;

std::string time_text(std::int64_t seconds) { return seconds == 0 ? "" : rfc3339(seconds); }

// The larger of clicks and visits is exported. A limited link's visit is taken before its click is recorded, and
// importing the file must not make that visit available again.
void append_row(std::string& out, const Link& link, const Usage& usage, const std::string& base_url) {
  append_csv_row(out, {rfc3339(link.created_at()), "", link.code, base_url + link.code, link.url, link.title,
                       fmt::format("{}", fmt::join(link.tags, "|")),
                       std::to_string(std::max(usage.clicks, usage.visits)), time_text(link.starts_at),
                       time_text(link.expires_at), link.max_visits == 0 ? "" : std::to_string(link.max_visits),
                       std::to_string(link.status), link.forward_query ? "true" : "false"});
}

}  // namespace

Task<Verdict> export_links(const LinkLocation& location, Exchange& exchange) {
  LinkStore& store = location.service(exchange).store;
  const std::string base_url = location.base_url(exchange);
  LinkScan scan{store, ""};
  std::string piece;
  append_csv_row(piece, {"createdAt", "domain", "shortCode", "shortUrl", "longUrl", "title", "tags", "visits",
                         "startsAt", "expiresAt", "maxVisits", "redirectStatus", "forwardQuery"});
  do {
    const std::optional<LinkScan::Links> links = co_await scan.next(links_per_piece);
    std::optional<std::vector<Usage>> usages;
    if (links) usages = co_await usages_of(*links, store);
    if (!usages) co_return exchange.fail(errors::redis_unavailable);
    for (std::size_t i = 0; i < links->size(); ++i) append_row(piece, *(*links)[i], (*usages)[i], base_url);
    begin_csv(exchange, "links.csv");
    const bool delivered = co_await exchange.reply.write(piece, scan.ended());
    if (!delivered) co_return Verdict::drop;
    piece.clear();
  } while (!scan.ended());
  co_return Verdict::respond;
}

}  // namespace sluice::features::shortlink
