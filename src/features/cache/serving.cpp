#include "features/cache/serving.hpp"

#include <algorithm>

#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"
#include "sluice/http/not_modified.hpp"

namespace sluice::features::cache {
namespace {

constexpr Error unreadable{500, "cache_unreadable", "the cached reply could not be read", Fault::gateway};

bool describes_body(std::string_view name) {
  return starts_with_ignoring_case(name, "Content-") && !equals_ignoring_case(name, "Content-Location");
}

}  // namespace

void prepare_response(const CachedReply& cached, Status status, Instant now, Exchange& exchange) {
  RequestState& state = exchange.state<RequestState>();
  state.status = status;
  if (state.entry) state.earlier_entries.push_back(std::move(state.entry));
  state.entry = cached.entry;

  const Response& stored = cached.entry->reply();
  const Request& request = exchange.request;
  const bool is_unchanged = stored.status / 100 == 2 && request.is_get_or_head() &&
                            is_not_modified(request.headers, stored.headers, ModifiedSince::before);
  Response& response = exchange.response;
  response.status = is_unchanged ? 304 : stored.status;
  response.reason = {};
  response.is_default_page = stored.is_default_page;
  response.body = is_unchanged ? "" : stored.body;
  response.cached_body = &cached.entry->body();
  response.content_length = status_allows_body(response.status) ? stored.content_length : std::nullopt;
  response.allows_ranges = request.is_get_or_head();
  if (const std::optional<std::uint64_t> rate = cached.entry->rate_limit()) exchange.reply.set_rate_limit(*rate);
  if (response.headers.size() > 0) response.headers.remove("Content-Type");
  for (const Field& field : stored.headers) {
    if (!is_unchanged || !describes_body(field.name)) response.headers.add(field.name, field.value);
  }

  const bool was_stored = basic_status(status) == Status::hit || basic_status(status) == Status::stale;
  if (was_stored) exchange.answered_by = "cache";
  if (stored.is_default_page && exchange.has_error_page(stored.status)) return;
  const std::int64_t age =
      std::max<std::int64_t>(std::chrono::floor<std::chrono::seconds>(now - cached.generated_at).count(), 0);
  if (was_stored || age > 0) response.headers.add("Age", exchange.arena.keep_integer(age));
  // Age counts from the origin's Date, and so does any Expires.
  if (was_stored && !cached.entry->hidden_date().empty()) response.headers.add("Date", cached.entry->hidden_date());
}

Task<Verdict> send_response(FileRange body_file, Exchange& exchange) {
  const bool sends_file = body_file.file && status_allows_body(exchange.response.status) && !exchange.request.is_head();
  if (exchange.response.is_default_page) exchange.negotiate_default_page();
  try {
    const Task<bool> sending = sends_file ? exchange.reply.write_file(std::move(body_file), true)
                                          : exchange.reply.write(exchange.response.body, true);
    const bool is_delivered = co_await sending;
    co_return is_delivered || exchange.reply.has_ended_early() ? Verdict::respond : Verdict::drop;
  } catch (const FileError& error) {
    exchange.log(Level::error, error.what());
    co_return exchange.fail(unreadable);
  }
}

}  // namespace sluice::features::cache
