#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "features/cache/lookup.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/handler.hpp"

namespace sluice::features::cache {

enum class Status { hit, stale, miss, bypass, expired, revalidated, updating };

// The names in `$upstream_cache_status`. X-Cache and the metrics use only the first four.
inline constexpr std::array<std::string_view, 7> status_names{"HIT",     "STALE",       "MISS",    "BYPASS",
                                                              "EXPIRED", "REVALIDATED", "UPDATING"};
inline constexpr std::size_t basic_statuses = 4;

constexpr Status basic_status(Status status) {
  return status == Status::updating ? Status::stale : status > Status::bypass ? Status::miss : status;
}

// What the cache did for a request.
struct RequestState {
  Status status = Status::bypass;
  std::shared_ptr<const Entry> entry;  // The response holds views of this entry.
  // An error page keeps the headers of the reply that it replaces, so that reply's entry must stay alive too.
  std::vector<std::shared_ptr<const Entry>> earlier_entries;
};

// Makes a cached reply the request's response, without sending any of it.
void prepare_response(const CachedReply& cached, Status status, Instant now, Exchange& exchange);

// Sends the response that prepare_response() has made.
Task<Verdict> send_response(FileRange body_file, Exchange& exchange);

// Answers the request with a cached reply.
inline Step serve_cached(const CachedReply& cached, Status status, Instant now, Exchange& exchange) {
  prepare_response(cached, status, now, exchange);
  if (!cached.body_file.file) return Verdict::respond;
  return send_response(cached.body_file, exchange);
}

}  // namespace sluice::features::cache
