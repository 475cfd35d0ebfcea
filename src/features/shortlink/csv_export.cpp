#include "features/shortlink/csv_export.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "features/shortlink/link_scan.hpp"
#include "features/shortlink/statistics.hpp"
#include "sluice/base/csv.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/admin.hpp"

namespace sluice::features::shortlink {
namespace {

constexpr std::size_t links_per_piece = 500;

std::string time_text(std::int64_t seconds) { return seconds == 0 ? "" : rfc3339(seconds); }

// A spreadsheet would turn a code such as 000012, 12e345 or 1-2 into another number or a date.
std::string guarded_code(std::string_view code) {
  const bool is_numeric =
      !code.empty() && is_digit(code[0]) && code.find_first_not_of("0123456789.eE-") == std::string_view::npos;
  const bool is_kept = !code.starts_with('0') && code.size() < 12 && std::ranges::all_of(code, is_digit);
  return (is_numeric && !is_kept ? "'" : "") + std::string{code};
}

// The larger of clicks and visits is exported. A limited link's visit is taken before its click is recorded, and
// importing the file must not make that visit available again.
void append_row(std::string& out, const Link& link, const Usage& usage, const std::string& short_url) {
  append_csv_row(
      out, {rfc3339(link.created_at()), domain_of(link.name()), guarded_code(code_of(link.name())), short_url, link.url,
            link.title, fmt::format("{}", fmt::join(link.tags, "|")),
            std::to_string(std::max(usage.clicks, usage.visits)), time_text(link.starts_at), time_text(link.expires_at),
            link.max_visits == 0 ? "" : std::to_string(link.max_visits), std::to_string(link.status),
            link.forward_query ? "true" : "false", link.fallback_url, link.rules.empty() ? "" : json_text(link.rules),
            link.variants.empty() ? "" : json_text(link.variants), link.password_hash,
            guarded_code(fmt::format("{}", fmt::join(other_codes(link), "|")))});
}

}  // namespace

Task<Verdict> export_links(const LinkLocation& location, Exchange& exchange) {
  LinkStore& store = location.service(exchange).store;

  LinkScan scan{store, ""};
  // Excel reads a file as UTF-8 only if it starts with a byte order mark.
  std::string piece = "\xEF\xBB\xBF";
  append_csv_row(piece, {"createdAt", "domain", "shortCode", "shortUrl", "longUrl", "title", "tags", "visits",
                         "startsAt", "expiresAt", "maxVisits", "redirectStatus", "forwardQuery", "fallbackUrl", "rules",
                         "variants", "passwordHash", "aliases"});
  do {
    const std::optional<LinkScan::Links> links = co_await scan.next(links_per_piece);
    std::optional<std::vector<Usage>> usages;
    if (links) usages = co_await usages_of(*links, store);
    if (!usages) co_return exchange.fail(errors::redis_unavailable);
    for (std::size_t i = 0; i < links->size(); ++i)
      append_row(piece, *(*links)[i], (*usages)[i], location.short_url((*links)[i]->name(), exchange));
    begin_csv(exchange, "links.csv");
    const bool delivered = co_await exchange.reply.write(piece, scan.ended());
    if (!delivered) co_return Verdict::drop;
    piece.clear();
  } while (!scan.ended());
  co_return Verdict::respond;
}

}  // namespace sluice::features::shortlink
